{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gpuwaste.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "gpuwaste.bot" . }}
  policyTypes: [Ingress]
  {{- /* A rule with no peers would let everyone in. */}}
  {{- with concat (.Values.networkPolicy.metricsFrom | default list) (ternary (.Values.networkPolicy.hubsFrom | default list) list .Values.culler.enabled) }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
{{- if .Values.redis.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gpuwaste.redisMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "gpuwaste.redis" . }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{ include "gpuwaste.bot" . }}
        {{- if and .Values.webhook.enabled .Values.webhook.redisSecret }}
        - podSelector:
            matchLabels: {{ include "gpuwaste.webhook" . }}
        {{- end }}
      ports: [{port: redis}]
{{- end }}
{{- if .Values.webhook.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gpuwaste.webhookMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "gpuwaste.webhook" . }}
  policyTypes: [Ingress]
  {{- /* No selector finds the API server on every cluster, so with no peers named anyone may call. */}}
  ingress:
    - from: {{ toJson .Values.networkPolicy.webhookFrom }}
      ports: [{port: https}]
{{- end }}
{{- end }}
