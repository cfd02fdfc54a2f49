{{- if .Values.dcgmCounters.enabled }}
{{- $config := (.Files.Get "files/gpu-operator-values.yaml" | fromYaml).dcgmExporter.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $config.name }}
  namespace: {{ .Values.dcgmCounters.namespace | quote }}
  labels: {{ include "gpuwaste.bot" . }}
data:
  dcgm-metrics.csv: | {{- $config.data | nindent 4 }}
{{- end }}
