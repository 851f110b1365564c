{{- if .Values.nomadApi.enabled }}
{{- $name := include "drover.name" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-nomad
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  type: {{ .Values.nomadApi.serviceType }}
  ipFamilyPolicy: PreferDualStack
  selector:
    {{- include "drover.selector" . | nindent 4 }}
  ports:
    - name: nomad-api
      port: 4646
      targetPort: nomad-api
{{- /* With every namespace open, no token is ever looked at. */}}
{{- if and .Values.rbac.create (not (has "*" .Values.nomadApi.anonymousNamespaces)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-reviews
  labels:
    {{- include "drover.labels" . | nindent 4 }}
rules:
  # Every replica asks these, so the fence must not cover them.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-reviews
  labels:
    {{- include "drover.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-reviews
subjects:
  {{- include "drover.subject" . | nindent 2 }}
{{- end }}
{{- end }}
