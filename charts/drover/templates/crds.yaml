{{- /* Here rather than in the chart's crds/, which Helm never upgrades. `make generate` fills files/crds. */ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $kept := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (include "drover.labels" $ | fromYaml) }}
---
{{ mergeOverwrite ($.Files.Get $path | fromYaml) (dict "metadata" $kept) | toYaml }}
{{- end }}
{{- end }}
