# One replica leads; the others keep warm caches and take over.
replicaCount: 2

image:
  # No image is published: build deploy/Dockerfile and name your copy here.
  repository: drover
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

controller:
  # direct: Drover sets nodeName where it can. scheduler: kube-scheduler binds every pod.
  binding: direct
  # How long a node that answers probes may go without a heartbeat. At least 50s.
  maxSilence: 90s
  # How long a pod may stay Terminating on a Down node.
  terminatingRetention: 1h
  # Host ports that Drover hands out. Keep them clear of the NodePort range.
  dynamicPorts: 20000-29999
  logFormat: text
  logLevel: info
extraArgs: []
extraEnv: []

crds:
  # The CRDs are upgraded with the release and outlive it.
  install: true

serviceAccount:
  create: true
  # Empty means the release's name. The fence refuses anything else that uses this account.
  name: ""
  annotations: {}

rbac:
  create: true
  # Let the built-in view role read Drover's resources.
  aggregateToView: true
  # Let the built-in edit and admin roles write Jobs, and so create pods through Drover.
  aggregateToEdit: false

fence:
  # Have the API server refuse writes from a replica that does not hold the leader Lease.
  enabled: true

# There is no limit: memory grows with the cluster, and a throttled leader misses renewals.
resources:
  requests:
    cpu: 50m
    memory: 64Mi

priorityClassName: system-cluster-critical
nodeSelector: {}
affinity: {}
# Added to the toleration below.
tolerations: []
# How long a replica stays on a node that Kubernetes has marked unreachable.
unreachableTolerationSeconds: 10
# Added to the constraint that spreads the replicas over nodes.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}

podDisruptionBudget:
  enabled: true

networkPolicy:
  enabled: false
  # Most network plugins see the API server's own port, not its Service's.
  apiServerPorts: [443, 6443]
  # Drover probes these to tell a dead node from a silent one.
  kubeletPorts: [10250]
  # NetworkPolicy peers that may read the metrics. Empty means any.
  metricsFrom: []

serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  interval: 30s
  labels: {}
