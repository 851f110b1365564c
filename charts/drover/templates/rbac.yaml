{{- if .Values.rbac.create }}
{{- $name := include "drover.name" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-controller
  labels:
    {{- include "drover.labels" . | nindent 4 }}
rules:
  - apiGroups: [drover.dev]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [drover.dev]
    resources: [nodes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [drover.dev]
    resources: [serviceregistrations]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [drover.dev]
    resources: [jobs/status, nodes/status, serviceregistrations/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # A resize is how a container is restarted in place.
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- if (.Values.vault | default dict).address }}
  # Vault knows each Job by an account of its own.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create]
  {{- end }}
  {{- if .Values.preemption }}
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  {{- end }}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # A failed readiness check leaves its answer only in the pod's Events.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-controller
  labels:
    {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-controller
subjects:
  {{- include "drover.subject" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-heartbeats
  namespace: kube-node-lease
  labels:
    {{- include "drover.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-heartbeats
  namespace: kube-node-lease
  labels:
    {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-heartbeats
subjects:
  {{- include "drover.subject" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "drover.lease" . }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-election
subjects:
  {{- include "drover.subject" . | nindent 2 }}
---
# Bound only by RoleBindings, one namespace at a time.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-secrets
  labels:
    {{- include "drover.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create, update, patch, delete]
{{- range .Values.rbac.secretNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-secrets
  namespace: {{ . | quote }}
  labels:
    {{- include "drover.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-secrets
subjects:
  {{- include "drover.subject" $ | nindent 2 }}
{{- end }}
---
# For people and pipelines. A RoleBinding makes it "may deploy in this one namespace".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-deployer
  labels:
    {{- include "drover.labels" . | nindent 4 }}
rules:
  - apiGroups: [drover.dev]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [drover.dev]
    resources: [jobs/scale]
    verbs: [get, update, patch]
  - apiGroups: [drover.dev]
    resources: [serviceregistrations]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch]
  # `job plan` tries a pod as a dry run, and `alloc stop` stops one. A Job can make any such pod anyway.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events, persistentvolumeclaims, limitranges]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
{{- if .Values.rbac.aggregateToView }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "drover.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [drover.dev]
    resources: [jobs, nodes, serviceregistrations]
    verbs: [get, list, watch]
  - apiGroups: [drover.dev]
    resources: [jobs/scale, jobs/status]
    verbs: [get]
{{- end }}
{{- if .Values.rbac.aggregateToEdit }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "drover.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # Jobs only: a ServiceRegistration can send traffic to any address, and a Node affects every namespace.
  - apiGroups: [drover.dev]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [drover.dev]
    resources: [jobs/scale]
    verbs: [get, update, patch]
{{- end }}
{{- end }}
