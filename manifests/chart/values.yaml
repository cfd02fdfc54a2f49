image:
  # Build it from the Dockerfile, and push it where the cluster can pull it.
  repository: ""
  # Empty, it is the chart's appVersion. Give one of digits alone in quotes, or with --set-string.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any of docs/settings.md. prometheus, repo and channel are needed. The bot checks them when it starts.
settings: {}

# A Secret that you make, whose keys become the bot's environment: SLACK_BOT_TOKEN, SLACK_APP_TOKEN, GITHUB_TOKEN and
# REDIS_PASSWORD (letters and digits), or with your own Redis, REDIS_URL. It is also the place for a setting that is a
# secret, such as GPUWASTE_PROMETHEUS_TOKEN.
existingSecret: gpuwaste

# Print the cards and diffs to the log, and send nothing.
dryRun: false

# The user and group that every pod runs as. With 0 it is 65532, or on OpenShift whichever that assigns.
userId: 0

# Slack allows an app ten connections, and each replica of each cluster takes one. Leave two spare.
replicas: 1
resources:
  requests: {cpu: 100m, memory: 512Mi}
  limits: {memory: 2Gi}
env: []
# For a certificate authority, or a client certificate.
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

serviceAccount:
  # Ties the bot to a cloud's identity, for a hosted Prometheus. docs/installations.md has each cloud's key.
  annotations: {}

rbac:
  # More kinds that own GPU pods, as resources by API group. They may only be listed. `gpuwaste doctor` names them.
  alsoList: {}

redis:
  # With false, the Secret's REDIS_URL names your own.
  enabled: true
  image: redis:8-alpine
  # These two are fixed at install. With no class, it is the cluster's default.
  storage: 2Gi
  storageClass: ""
  # At this, the cache is evicted, and never a decision. Keep it well under the limit.
  maxMemory: 512mb
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

culler:
  # Makes a Service and gives its address as settings.culler_url, so that hubs are offered docs/notebooks.md's culler.
  enabled: true

networkPolicy:
  # Lets only the bot and the webhook reach Redis, and only metricsFrom and hubsFrom reach the bot.
  enabled: false
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # The JupyterHubs that may ask which notebooks to stop.
  hubsFrom:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          component: hub
  # Where the API server calls the webhook from, such as an ipBlock. Empty, it is anywhere.
  webhookFrom: []

serviceMonitor:
  enabled: false
  interval: 60s
  # kube-prometheus-stack selects by `release: ITS_RELEASE_NAME`.
  labels: {}

# Alerts and recording rules, as docs/monitoring.md has them. They heed settings.training_labels and
# settings.model_server_images.
prometheusRule:
  enabled: false
  # kube-prometheus-stack selects by `release: ITS_RELEASE_NAME`.
  labels: {}
  # Where GPUs may be used; * is a wildcard. Empty, it is settings.allowed_namespaces, or else anywhere.
  allowedNamespaces: []
  # Dollars per GPU-hour. At 0 it is settings.gpu_price, or else each model's list price.
  gpuPrice: 0

# A ConfigMap for Grafana's sidecar. Its panels need the rules and the ServiceMonitor above.
dashboard:
  enabled: false
  # Where the sidecar looks. Empty, it is the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

# The ConfigMap gpuwaste-dcgm-counters, for the GPU operator's dcgmExporter.config.name.
dcgmCounters:
  enabled: false
  # The operator's own.
  namespace: gpu-operator
  # Lists the fields under the names of dcgm-exporter 4.9.0, which older versions do not know.
  newNames: false

# Warns of the wait at `kubectl apply`, as docs/admission.md has it. It heeds settings, and has none of the bot's Secret.
webhook:
  enabled: false
  # Also denies low-priority work in a crowded pool that cannot grow.
  enforce: false
  # A Secret with WEBHOOK_REDIS_PASSWORD (letters and digits), or with your own Redis, REDIS_URL. Make it first, since
  # the chart's Redis needs it to start. Empty, no wait is forecast and nothing is counted.
  redisSecret: ""
  # A kubernetes.io/tls Secret, and in PEM the certificate that signed it. With neither, cert-manager makes one.
  tlsSecret: ""
  caBundle: ""
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}

# ValidatingAdmissionPolicies, which need no webhook. The action is Deny, Warn or Audit.
policies:
  gpusPerPod: {enabled: false, action: Deny, max: 8}
  # Jobs and CronJobs with GPUs must set activeDeadlineSeconds.
  jobDeadline: {enabled: false, action: Deny, maxSeconds: 604800}

# Queues named interactive and batch in each of these namespaces. It needs Kueue 0.15 or later.
kueueExample:
  enabled: false
  namespaces: []
  interactiveGpus: 8
  batchGpus: 24
