{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "drover.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "drover.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # A standby connects to the leader, to tell whether it is dead.
    - ports:
        - port: http
      from:
        - podSelector:
            matchLabels:
              {{- include "drover.selector" . | nindent 14 }}
    - ports:
        - port: http
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    # A pod of any namespace may send a report, and proves with a token which pod it is.
    - ports:
        - port: tasks
    {{- if .Values.nomadApi.enabled }}
    - ports:
        - port: nomad-api
      {{- with .Values.networkPolicy.nomadApiFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    - ports:
        - port: http
      to:
        - podSelector:
            matchLabels:
              {{- include "drover.selector" . | nindent 14 }}
    # By port alone: a NetworkPolicy cannot select nodes or the API server.
    - ports:
        {{- range concat .Values.networkPolicy.apiServerPorts .Values.networkPolicy.kubeletPorts | uniq }}
        - port: {{ int . }}
        {{- end }}
        {{- if .Values.consul.url }}
        # Consul, and the DNS that finds it.
        - port: {{ include "drover.consul.port" . }}
        - port: 53
        - port: 53
          protocol: UDP
        {{- end }}
{{- end }}
