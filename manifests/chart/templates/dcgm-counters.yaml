{{- if .Values.dcgmCounters.enabled }}
{{- $config := (.Files.Get "files/gpu-operator-values.yaml" | fromYaml).dcgmExporter.config }}
{{- if .Values.dcgmCounters.newNames }}
{{- $_ := set $config "data" (.Files.Get "files/gpu-operator-4.9-values.yaml" | fromYaml).dcgmExporter.config.data }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $config.name }}
  namespace: {{ .Values.dcgmCounters.namespace | quote }}
  labels: {{ include "gpuwaste.bot" . }}
data:
  dcgm-metrics.csv: | {{- $config.data | nindent 4 }}
{{- end }}
