{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gpuwaste.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) .Values.serviceMonitor.labels (include "gpuwaste.bot" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels: {{ include "gpuwaste.bot" . }}
  endpoints:
    - {port: http, interval: {{ .Values.serviceMonitor.interval | quote }}}
{{- end }}
