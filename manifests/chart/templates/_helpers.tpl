{{/* Short enough for the suffixes of Redis' StatefulSet and its pods. */}}
{{- define "gpuwaste.name" -}}
{{ ternary .Release.Name (printf "gpuwaste-%s" .Release.Name) (hasPrefix "gpuwaste" .Release.Name) | replace "." "-" | trunc 46 | trimSuffix "-" }}
{{- end }}

{{- define "gpuwaste.bot" -}}
{app.kubernetes.io/name: gpuwaste, app.kubernetes.io/instance: {{ .Release.Name | quote }}, app.kubernetes.io/component: bot}
{{- end }}

{{- define "gpuwaste.redis" -}}
{app.kubernetes.io/name: gpuwaste, app.kubernetes.io/instance: {{ .Release.Name | quote }}, app.kubernetes.io/component: redis}
{{- end }}

{{- define "gpuwaste.metadata" -}}
name: {{ include "gpuwaste.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{ include "gpuwaste.bot" . }}
{{- end }}

{{- define "gpuwaste.redisMetadata" -}}
name: {{ include "gpuwaste.name" . }}-redis
namespace: {{ .Release.Namespace | quote }}
labels: {{ include "gpuwaste.redis" . }}
{{- end }}

{{/* With a kubeconfig, the bot looks at another cluster or at no API, and this Service is of no use to its hubs. */}}
{{- define "gpuwaste.settings" -}}
{{- $defaults := dict }}
{{- if and .Values.culler.enabled (not .Values.settings.kubeconfig) }}
{{- $_ := set $defaults "culler_url" (printf "http://%s.%s.svc:8080" (include "gpuwaste.name" .) .Release.Namespace) }}
{{- end }}
{{- toYaml (merge (deepCopy .Values.settings) $defaults) }}
{{- end }}

{{- define "gpuwaste.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift gives each namespace its own ids, and admits no pod that asks for others. */}}
  {{- if .Values.userId | or (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
  {{- $id := .Values.userId | default 65532 | int64 }}
  runAsUser: {{ $id }}
  runAsGroup: {{ $id }}
  fsGroup: {{ $id }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
affinity: {{ toJson .Values.affinity }}
{{- end }}

{{- define "gpuwaste.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "gpuwaste.listed" }}
  {{- range list (.Files.Get "listed.yaml" | fromYaml) .Values.rbac.alsoList }}
  {{- range $group, $resources := . }}
  - {apiGroups: [{{ quote $group }}], resources: {{ toJson $resources }}, verbs: [list]}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "gpuwaste.restricted" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{- define "gpuwaste.redisPassword" -}}
{name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: REDIS_PASSWORD}}}
{{- end }}
