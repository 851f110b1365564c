{{/* The Secret with the Nomad API's certificate, if it serves TLS. `--reuse-values` may leave `tls` out.
An API whose namespaces are all anonymous takes no tokens, so it serves TLS only if it is given a Secret or hosts. */}}
{{- define "drover.nomadApi.tlsSecret" -}}
{{- $takesTokens := not (has "*" (.Values.nomadApi.anonymousNamespaces | default list)) }}
{{- $isWanted := or $takesTokens .Values.nomadApi.tlsSecret .Values.nomadApi.tlsHosts }}
{{- if and .Values.nomadApi.enabled (dig "tls" true .Values.nomadApi) $isWanted }}
{{- .Values.nomadApi.tlsSecret | default (printf "%s-nomad-tls" (include "drover.name" .)) }}
{{- end }}
{{- end -}}

{{/* The Secrets to mount, by their directory under /etc/drover. */}}
{{- define "drover.catalog.secrets" -}}
{{- with include "drover.nomadApi.tlsSecret" . }}
nomad-api-tls: {{ . | quote }}
{{- end }}
{{- with .Values.consul.tokenSecret }}
consul-token: {{ . | quote }}
{{- end }}
{{- with .Values.consul.caSecret }}
consul-ca: {{ . | quote }}
{{- end }}
{{- with .Values.consul.clientSecret }}
consul-client: {{ . | quote }}
{{- end }}
{{- end -}}

{{- define "drover.catalog.args" -}}
{{- with .Values.nomadApi }}
{{- if .enabled }}
- --nomad-api-listen=[::]:4646
- --nomad-api-token-ttl={{ .tokenTtl }}
- --nomad-api-token-grace={{ .tokenGrace }}
- --nomad-api-max-connections={{ int .maxConnections }}
{{- with .anonymousNamespaces }}
- --nomad-api-anonymous={{ join "," . }}
{{- end }}
{{- if include "drover.nomadApi.tlsSecret" $ }}
- --nomad-api-cert-file=/etc/drover/nomad-api-tls/tls.crt
- --nomad-api-key-file=/etc/drover/nomad-api-tls/tls.key
{{- else }}
- --nomad-api-plain-http
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.consul }}
{{- if .url }}
- {{ printf "--consul-url=%s" .url | quote }}
- --consul-namespaces={{ join "," .namespaces }}
- --consul-interval={{ .interval }}
{{- with .cluster }}
- --consul-cluster={{ . }}
{{- end }}
{{- if .tokenSecret }}
- --consul-token-file=/etc/drover/consul-token/token
{{- end }}
{{- if .caSecret }}
- --consul-ca-file=/etc/drover/consul-ca/ca.crt
{{- end }}
{{- with .serverName }}
- {{ printf "--consul-server-name=%s" . | quote }}
{{- end }}
{{- if .clientSecret }}
- --consul-cert-file=/etc/drover/consul-client/tls.crt
- --consul-key-file=/etc/drover/consul-client/tls.key
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "drover.consul.port" -}}
{{- $url := urlParse .Values.consul.url -}}
{{- regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary "443" "80" (eq $url.scheme "https")) -}}
{{- end -}}
