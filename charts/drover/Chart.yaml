apiVersion: v2
name: drover
description: Runs Nomad-style jobs on Kubernetes and replaces a dead node's work in seconds
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.33.0-0"
keywords: [operator, nomad, scheduler]
