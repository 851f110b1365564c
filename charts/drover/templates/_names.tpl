{{/* The release's name, short enough to take a suffix and still name a Service. */}}
{{- define "drover.name" -}}
{{- ternary .Release.Name (printf "%s-drover" .Release.Name) (contains "drover" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{/* Not a value: two releases in one namespace must contend for the same Lease. */}}
{{- define "drover.lease" -}}
drover
{{- end -}}

{{- define "drover.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "drover.name" .) -}}
{{- end -}}

{{- define "drover.subject" -}}
- kind: ServiceAccount
  name: {{ include "drover.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "drover.selector" -}}
app.kubernetes.io/name: drover
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "drover.labels" -}}
{{ include "drover.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
