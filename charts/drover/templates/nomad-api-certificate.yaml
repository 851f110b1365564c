{{- /* The Nomad API's certificate, unless the user brings one. Its authority is made once and then kept. */ -}}
{{- if and (include "drover.nomadApi.tlsSecret" .) (not .Values.nomadApi.tlsSecret) }}
{{- $name := include "drover.nomadApi.tlsSecret" . }}
{{- $service := printf "%s-nomad" (include "drover.name" .) }}
{{- $namespace := .Release.Namespace }}

{{- /* Every rendering would make a new authority, which no client trusts, and print its key. */}}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
  {{- fail "nomadApi.enabled needs a certificate, and the chart can keep its own only where Helm reaches the cluster, which helm template and Argo CD do not: set nomadApi.tlsSecret to a Secret of yours (see docs/nomad-api.md), or use --dry-run=server to look at the manifests" }}
{{- end }}

{{- $hosts := list $service (printf "%s.%s" $service $namespace) (printf "%s.%s.svc" $service $namespace) (printf "%s.%s.svc.cluster.local" $service $namespace) "localhost" "127.0.0.1" "::1" }}
{{- $hosts = concat $hosts (.Values.nomadApi.tlsHosts | default list) | uniq }}
{{- $stored := lookup "v1" "Secret" $namespace $name }}
{{- $data := $stored.data | default dict }}
{{- if ne (dig "metadata" "annotations" "drover.dev/hosts" "" $stored) (join "," $hosts) }}
  {{- $authority := "" }}
  {{- if hasKey $data "ca.key" }}
    {{- $authority = buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
  {{- else }}
    {{- $authority = genCA (printf "%s-ca" $service) 3650 }}
  {{- end }}
  {{- $addresses := list }}
  {{- $names := list }}
  {{- range $hosts }}
    {{- if regexMatch "^[0-9.]+$|:" . }}
      {{- $addresses = append $addresses . }}
    {{- else }}
      {{- $names = append $names . }}
    {{- end }}
  {{- end }}
  {{- $server := genSignedCert $service $addresses $names 3650 $authority }}
  {{- $data = dict "ca.crt" (b64enc $authority.Cert) "ca.key" (b64enc $authority.Key) "tls.crt" (b64enc $server.Cert) "tls.key" (b64enc $server.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
  annotations:
    drover.dev/hosts: {{ join "," $hosts | quote }}
data:
  {{- toYaml $data | nindent 2 }}
---
# For clients, who must not need the right to read the key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $service }}-ca
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
data:
  ca.crt: {{ get $data "ca.crt" | b64dec | quote }}
{{- end }}
