{{- if .Values.webhook.enabled }}
{{- $own := .Values.webhook }}
{{- $name := printf "%s-webhook" (include "gpuwaste.name" .) }}
{{- $global := printf "%s-%s" $name .Release.Namespace }}
{{- if ne (empty $own.tlsSecret) (empty $own.caBundle) }}
{{- fail "Give both webhook.tlsSecret and webhook.caBundle, or neither to use cert-manager." }}
{{- end }}
{{- if contains "PRIVATE KEY" $own.caBundle }}
{{- fail "webhook.caBundle holds a private key. Give only the certificate." }}
{{- end }}
{{- if has .Values.existingSecret (list $own.redisSecret $own.tlsSecret) }}
{{- fail "The webhook may not use the bot's Secret, which has its tokens. Give it one of its own." }}
{{- end }}
{{- /* The files that settings name are in the bot's pod alone. */}}
{{- $settings := dict }}
{{- range $key, $value := .Values.settings }}
{{- if not (hasSuffix "_file" $key) }}{{ $_ := set $settings $key $value }}{{ end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gpuwaste.webhookMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}
  labels: {{ include "gpuwaste.webhook" . }}
rules:
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  {{- include "gpuwaste.listed" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global }}
  labels: {{ include "gpuwaste.webhook" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gpuwaste.webhookMetadata" . | nindent 2 }}
data:
  settings.yaml: | {{- toYaml $settings | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gpuwaste.webhookMetadata" . | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{ include "gpuwaste.webhook" . }}
  template:
    metadata:
      labels: {{ merge (include "gpuwaste.webhook" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/settings" (toYaml $settings | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "gpuwaste.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      containers:
        - name: webhook
          image: {{ include "gpuwaste.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - webhook
            - --listen=:8443
            - --config=/etc/gpuwaste/settings.yaml
            - --tls-cert-file=/etc/webhook-tls/tls.crt
            - --tls-key-file=/etc/webhook-tls/tls.key
            {{- if $own.enforce }}
            - --enforce
            {{- end }}
          {{- if and $own.redisSecret .Values.redis.enabled }}
          env:
            - {{ include "gpuwaste.webhookPassword" . }}
            - {name: REDIS_URL, value: "redis://webhook:$(WEBHOOK_REDIS_PASSWORD)@{{ include "gpuwaste.name" . }}-redis:6379/0"}
          {{- else if $own.redisSecret }}
          env:
            - {name: REDIS_URL, valueFrom: {secretKeyRef: {name: {{ quote $own.redisSecret }}, key: REDIS_URL}}}
          {{- end }}
          ports:
            - {name: https, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 20
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext: {{ include "gpuwaste.restricted" . }}
          volumeMounts:
            - {name: settings, mountPath: /etc/gpuwaste, readOnly: true}
            - {name: tls, mountPath: /etc/webhook-tls, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
        - name: tls
          secret: {secretName: {{ $own.tlsSecret | default (printf "%s-tls" $name) | quote }}}
---
apiVersion: v1
kind: Service
metadata: {{- include "gpuwaste.webhookMetadata" . | nindent 2 }}
spec:
  selector: {{ include "gpuwaste.webhook" . }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $global }}
  labels: {{ include "gpuwaste.webhook" . }}
  {{- if not $own.tlsSecret }}
  annotations: {cert-manager.io/inject-ca-from: {{ printf "%s/%s" .Release.Namespace $name | quote }}}
  {{- end }}
webhooks:
  - name: waits.gpuwaste.internal
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 2
    # It counts its decisions, but not a dry run's.
    sideEffects: NoneOnDryRun
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, path: /validate}
      {{- with $own.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    namespaceSelector: {{- include "gpuwaste.tenantNamespaces" . | nindent 6 }}
    rules: {{- include "gpuwaste.workloadRules" "with job updates" | nindent 6 }}
    matchConditions:
      - name: asks-for-gpus
        expression: | {{- include "gpuwaste.cel.hasGpus" "object" | nindent 10 }}
      # What a controller makes was decided with its owner. Each run of a CronJob is new work.
      - name: is-new-work
        expression: "!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind != 'CronJob')"
{{- if not $own.tlsSecret }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "gpuwaste.webhookMetadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "gpuwaste.webhookMetadata" . | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  commonName: {{ $name }}
  dnsNames: [{{ printf "%s.%s.svc" $name .Release.Namespace | quote }}]
  issuerRef: {kind: Issuer, name: {{ $name }}}
{{- end }}
{{- end }}
