{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuwaste.name" . }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{ merge (dict) .Values.dashboard.labels (include "gpuwaste.bot" . | fromYaml) | toJson }}
  annotations: {{ toJson .Values.dashboard.annotations }}
data:
  gpuwaste.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
