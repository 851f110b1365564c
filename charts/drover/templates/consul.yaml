{{- if and .Values.rbac.create .Values.consul.url (not .Values.consul.cluster) }}
{{- $name := include "drover.name" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-identity
  labels:
    {{- include "drover.labels" . | nindent 4 }}
rules:
  # Its UID is the cluster's identity in Consul.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-identity
  labels:
    {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-identity
subjects:
  {{- include "drover.subject" . | nindent 2 }}
{{- end }}
