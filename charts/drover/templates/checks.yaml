{{- /* Refuses the values that values.schema.json cannot judge. Renders nothing. */ -}}

{{- $milliseconds := dict "h" 3600000 "m" 60000 "s" 1000 "ms" 1 }}
{{- $spans := dict }}
{{- range $name, $text := dict "controller.maxSilence" .Values.controller.maxSilence "nomadApi.tokenTtl" .Values.nomadApi.tokenTtl "consul.interval" .Values.consul.interval }}
  {{- $span := 0 }}
  {{- range regexFindAll "[0-9]+[a-z]+" $text -1 }}
    {{- $span = add $span (mul (atoi (regexFind "[0-9]+" .)) (get $milliseconds (regexFind "[a-z]+" .))) }}
  {{- end }}
  {{- $_ := set $spans $name $span }}
{{- end }}
{{- if lt (get $spans "controller.maxSilence") 50000 }}
  {{- fail "controller.maxSilence must be at least 50s" }}
{{- end }}
{{- range list "nomadApi.tokenTtl" "consul.interval" }}
  {{- if or (lt (get $spans .) 1000) (gt (get $spans .) 3600000) }}
    {{- fail (printf "%s must be from 1s to 1h" .) }}
  {{- end }}
{{- end }}

{{- $nodePorts := .Values.controller.nodePortRange | default "30000-32767" }}
{{- $firstNodePort := splitList "-" $nodePorts | first | atoi }}
{{- $lastNodePort := splitList "-" $nodePorts | last | atoi }}
{{- if or (lt $firstNodePort 1) (gt $firstNodePort $lastNodePort) (gt $lastNodePort 65535) }}
  {{- fail (printf "controller.nodePortRange: %s is not a rising range within 1-65535" $nodePorts) }}
{{- end }}
{{- range splitList "," .Values.controller.dynamicPorts }}
  {{- $low := splitList "-" . | first | atoi }}
  {{- $high := splitList "-" . | last | atoi }}
  {{- if or (lt $low 1) (gt $low $high) (gt $high 65535) }}
    {{- fail (printf "controller.dynamicPorts: %s is not a rising range within 1-65535" .) }}
  {{- end }}
  {{- if and (le $low $lastNodePort) (ge $high $firstNodePort) }}
    {{- fail (printf "controller.dynamicPorts: %s overlaps the NodePort range %s, where a Service could take a pod's traffic: choose other ports, or give the cluster's own range as controller.nodePortRange" . $nodePorts) }}
  {{- end }}
{{- end }}

{{- range .Values.sharedPaths }}
  {{- if not (hasPrefix "/" .) }}
    {{- fail (printf "sharedPaths: %s must start with /" .) }}
  {{- end }}
{{- end }}

{{- if regexMatch "^/|^[^@]*:[^/@]*$" .Values.image.repository }}
  {{- fail (printf "image.repository: %s must begin with a name, and leave the tag to image.tag" .Values.image.repository) }}
{{- end }}

{{- if not (regexMatch "^(?i:error|warn|info|debug|trace|[1-5])$" .Values.controller.logLevel) }}
  {{- fail "controller.logLevel must be error, warn, info, debug or trace" }}
{{- end }}

{{- with .Values.serviceAccount }}
  {{- if and (not .create) (not .name) }}
    {{- fail "serviceAccount.name is required when serviceAccount.create is false" }}
  {{- end }}
  {{- if and (not .create) .annotations }}
    {{- fail "serviceAccount.annotations needs serviceAccount.create" }}
  {{- end }}
  {{- if eq .name "default" }}
    {{- fail "serviceAccount.name must be an account that only Drover uses, not default" }}
  {{- end }}
{{- end }}

{{- if and .Values.rbac.aggregateToEdit (not .Values.rbac.create) }}
  {{- fail "rbac.aggregateToEdit needs rbac.create" }}
{{- end }}

{{- range $label, $_ := include "drover.labels" . | fromYaml }}
  {{- if or (hasKey $.Values.podLabels $label) (hasKey $.Values.serviceMonitor.labels $label) }}
    {{- fail (printf "podLabels and serviceMonitor.labels cannot set %s: the chart does" $label) }}
  {{- end }}
  {{- if hasKey (($.Values.prometheusRule).labels | default dict) $label }}
    {{- fail (printf "prometheusRule.labels cannot set %s: the chart does" $label) }}
  {{- end }}
{{- end }}

{{- with .Values.nomadApi }}
  {{- if and (not .enabled) (or .anonymousNamespaces .tlsSecret $.Values.networkPolicy.nomadApiFrom) }}
    {{- fail "nomadApi.anonymousNamespaces, nomadApi.tlsSecret and networkPolicy.nomadApiFrom need nomadApi.enabled" }}
  {{- end }}
  {{- if and .tlsSecret (not (dig "tls" true .)) }}
    {{- fail "nomadApi.tlsSecret needs nomadApi.tls" }}
  {{- end }}
  {{- if and .tlsHosts (or .tlsSecret (not (include "drover.nomadApi.tlsSecret" $))) }}
    {{- fail "nomadApi.tlsHosts is for the chart's own certificate: it needs nomadApi.enabled and nomadApi.tls, and no nomadApi.tlsSecret" }}
  {{- end }}
{{- end }}

{{- with .Values.consul }}
  {{- if and (not .url) (or .namespaces .cluster .tokenSecret) }}
    {{- fail "consul.namespaces, consul.cluster and consul.tokenSecret need consul.url" }}
  {{- end }}
  {{- if and .url (not .namespaces) }}
    {{- fail "consul.url needs consul.namespaces" }}
  {{- end }}
  {{- if and (hasPrefix "https:" .url) (not .caSecret) }}
    {{- fail "an https consul.url needs consul.caSecret" }}
  {{- end }}
  {{- if and (not (hasPrefix "https:" .url)) (or .caSecret .clientSecret .serverName) }}
    {{- fail "consul.caSecret, consul.clientSecret and consul.serverName need an https consul.url" }}
  {{- end }}
{{- end }}
