{{- if .Values.redis.enabled }}
{{- $hasWebhook := and .Values.webhook.enabled .Values.webhook.redisSecret }}
apiVersion: v1
kind: Service
metadata: {{- include "gpuwaste.redisMetadata" . | nindent 2 }}
spec:
  selector: {{ include "gpuwaste.redis" . }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "gpuwaste.redisMetadata" . | nindent 2 }}
spec:
  serviceName: {{ include "gpuwaste.name" . }}-redis
  selector:
    matchLabels: {{ include "gpuwaste.redis" . }}
  template:
    metadata:
      labels: {{ include "gpuwaste.redis" . }}
    spec:
      {{- include "gpuwaste.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          command: [redis-server]
          args: [
            --dir, /data, --requirepass, $(REDIS_PASSWORD), --appendonly, "yes", --appendfsync, always,
            {{- if $hasWebhook }}
            {{- include "gpuwaste.webhookUser" . | nindent 12 }}
            {{- end }}
            --maxmemory, {{ .Values.redis.maxMemory }}, --maxmemory-policy, volatile-lru
          ]
          env:
            - {{ include "gpuwaste.redisPassword" . }}
            {{- if $hasWebhook }}
            - {{ include "gpuwaste.webhookPassword" . }}
            {{- end }}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources: {{ toJson .Values.redis.resources }}
          securityContext: {{ include "gpuwaste.restricted" . }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.redis.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.redis.storage | quote }}}
{{- end }}
