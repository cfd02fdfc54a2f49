{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "gpuwaste.metadata" . | nindent 2 }}
spec:
  selector: {{ include "gpuwaste.bot" . }}
  ports:
    - {name: http, port: 8080}
---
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
