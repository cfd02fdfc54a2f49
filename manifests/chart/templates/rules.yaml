{{- /* A setting's list, which may also be one text with commas, as a quoted regular expression. Only * is special. */}}
{{- define "gpuwaste.anyOf" -}}
{{- $patterns := list }}
{{- range ternary . (splitList "," (toString .)) (kindIs "slice" .) }}
{{- $patterns = append $patterns (toString . | trim | regexQuoteMeta | replace `\*` ".*") }}
{{- end }}
{{- printf "%q" (join "|" $patterns) }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- $own := .Values.prometheusRule }}
{{- $settings := .Values.settings }}
{{- $allowed := $own.allowedNamespaces | default $settings.allowed_namespaces }}
{{- $price := $own.gpuPrice | default $settings.gpu_price }}
{{- if and $price (le (float64 $price) 0.0) }}
{{- fail (printf "settings.gpu_price is %v, and must be a number over 0." $price) }}
{{- end }}
{{- if not (kindIs "map" ($settings.training_labels | default dict)) }}
{{- fail "settings.training_labels must map labels' keys to values." }}
{{- end }}

{{- $expected := list }}
{{- range $key, $value := $settings.training_labels }}
{{- /* As kube-state-metrics spells a key. */}}
{{- $label := regexReplaceAll "([a-z0-9])([A-Z])" (regexReplaceAll "[^A-Za-z0-9]" $key "_") "${1}_${2}" | lower }}
{{- $matcher := ternary `!=""` (printf "=%q" (toString $value)) (eq (toString $value) "*") }}
{{- $expected = append $expected (printf "kube_pod_labels{label_%s%s}" $label $matcher) }}
{{- end }}
{{- with $settings.model_server_images }}
{{- $expected = append $expected (printf "kube_pod_container_info{image_spec=~%s}" (include "gpuwaste.anyOf" .)) }}
{{- end }}

{{- $file := .Files.Get "files/rules.yaml" | fromYaml }}
{{- range $file.groups }}
{{- range .rules }}
{{- $name := .record | default .alert }}
{{- if and $price (eq $name "model:gpuwaste_price:usd_per_hour") }}
{{- $_ := set . "expr" (printf "vector(%v)" (float64 $price)) }}
{{- else if and $allowed (eq $name "GpuOutsideNamespaces") }}
{{- $_ := set . "expr" (replace `namespace!~".*"` (print "namespace!~" (include "gpuwaste.anyOf" $allowed)) .expr) }}
{{- else if and $expected (eq $name "pod:gpuwaste_load_expected:info") }}
{{- $_ := set . "expr" (printf "%sor group by (cluster, namespace, pod) (%s)" .expr (join " or " $expected)) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gpuwaste.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $own.labels (include "gpuwaste.bot" . | fromYaml) | toJson }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}
