{{- if or .Values.culler.enabled .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "gpuwaste.metadata" . | nindent 2 }}
spec:
  selector: {{ include "gpuwaste.bot" . }}
  ports:
    - {name: http, port: 8080}
{{- end }}
