{{- if and (hasPrefix "system-" .Values.priorityClassName) (dig "enabled" true (.Values.resourceQuota | default dict)) }}
# GKE admits pods of a system priority class only to namespaces that have a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "drover.name" . }}-critical-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  hard:
    # A permit rather than a limit: replicas on dead nodes count, and so do others' pods in this namespace.
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ .Values.priorityClassName | quote }}]
{{- end }}
