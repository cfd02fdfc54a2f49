{{- range $key, $value := .Values.settings }}
{{- $isHeader := and (eq $key "prometheus_headers") (regexMatch "(?i)authorization" (toJson $value)) }}
{{- $isSecret := and (regexMatch "(?i)token|password|_key$|redis_?url" $key) (ne $key "prometheus_token_file") }}
{{- if or $isHeader $isSecret (regexMatch "://[^/\"]*@" (toJson $value)) }}
{{- $prefix := ternary "GPUWASTE_" "" (hasPrefix "prometheus" $key) }}
{{- fail (printf "settings.%s would put a secret in a ConfigMap. Put it in the Secret as %s%s." $key $prefix (upper $key)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gpuwaste.metadata" . | nindent 2 }}
data:
  settings.yaml: | {{- include "gpuwaste.settings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gpuwaste.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ include "gpuwaste.bot" . }}
  template:
    metadata:
      labels: {{ merge (include "gpuwaste.bot" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/settings" (include "gpuwaste.settings" . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "gpuwaste.pod" . | nindent 6 }}
      serviceAccountName: {{ include "gpuwaste.name" . }}
      containers:
        - name: gpuwaste
          image: {{ include "gpuwaste.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:8080
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
          envFrom:
            - secretRef: {name: {{ .Values.existingSecret | quote }}}
          env:
            # A variable, so that `kubectl exec … gpuwaste doctor` has the settings too.
            - {name: GPUWASTE_CONFIG, value: /etc/gpuwaste/settings.yaml}
            {{- if .Values.redis.enabled }}
            - {{ include "gpuwaste.redisPassword" . }}
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@{{ include "gpuwaste.name" . }}-redis:6379/0"}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          # It listens once it has tried every connection, which takes a while on a large cluster.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext: {{ include "gpuwaste.restricted" . }}
          volumeMounts:
            - {name: settings, mountPath: /etc/gpuwaste, readOnly: true}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "gpuwaste.name" . }}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
