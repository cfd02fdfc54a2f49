{{- define "gpuwaste.webhook" -}}
{app.kubernetes.io/name: gpuwaste, app.kubernetes.io/instance: {{ .Release.Name | quote }}, app.kubernetes.io/component: webhook}
{{- end }}

{{- define "gpuwaste.webhookMetadata" -}}
name: {{ include "gpuwaste.name" . }}-webhook
namespace: {{ .Release.Namespace | quote }}
labels: {{ include "gpuwaste.webhook" . }}
{{- end }}

{{- define "gpuwaste.webhookPassword" -}}
{name: WEBHOOK_REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ .Values.webhook.redisSecret | quote }}, key: WEBHOOK_REDIS_PASSWORD}}}
{{- end }}

{{/* Redis' arguments for a user that may read the history of jobs and write its own counters. */}}
{{- define "gpuwaste.webhookUser" -}}
{{- $cluster := .Values.settings.cluster | default "default" | toString }}
{{- if not (regexMatch `^[\pL\pN_.-]+$` $cluster) }}
{{- fail "settings.cluster may have only letters, digits, dots, hyphens and underscores." }}
{{- end -}}
--user, webhook, "on", ">$(WEBHOOK_REDIS_PASSWORD)",
{{ printf "%%R~gpuwaste:{%s}:history" $cluster | quote }}, {{ printf "%%R~gpuwaste:{%s}:pools" $cluster | quote }},
{{ printf "~gpuwaste:{%s}:admissions:*" $cluster | quote }},
+watch, +unwatch, +multi, +exec, +hgetall, +hkeys, +hmget, +zadd, +expire, +client|setinfo,
{{- end }}

{{- define "gpuwaste.tenantNamespaces" -}}
matchExpressions:
  - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}
{{- end }}

{{/* Every kind whose pods can be told from its spec. A pod's and a Job's GPUs cannot change. */}}
{{- define "gpuwaste.workloadRules" -}}
- {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
- {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE{{ if eq (toString .) "with job updates" }}, UPDATE{{ end }}]}
- {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE]}
- {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [CREATE, UPDATE]}
{{- end }}

{{/* The rest are pieces of CEL. These three are given `object` or `oldObject`. */}}
{{- define "gpuwaste.cel.job" -}}
(request.kind.kind == 'CronJob' ? dyn({{ . }}).spec.jobTemplate : dyn({{ . }})).spec
{{- end }}

{{- define "gpuwaste.cel.pod" -}}
(request.kind.kind == 'Pod' ? dyn({{ . }}) : {{ include "gpuwaste.cel.job" . }}.template).spec
{{- end }}

{{- define "gpuwaste.cel.hasGpus" -}}
[{{ include "gpuwaste.cel.pod" . }}].exists(pod,
  (pod.containers + pod.?initContainers.orValue([])).exists(c, size({{ include "gpuwaste.cel.gpuNames" "c" }}) > 0))
{{- end }}

{{/* The GPU resources that a container asks for some of: whole, shared and MIG. */}}
{{- define "gpuwaste.cel.gpuNames" -}}
({{ . }}.?resources.?limits.orValue({}).map(name, name)
  + {{ . }}.?resources.?requests.orValue({}).filter(name, !{{ . }}.?resources.?limits[?name].hasValue())
).filter(name, name.matches('^nvidia[.]com/(gpu([.]shared)?|mig-[0-9].*)$')
  && {{ include "gpuwaste.cel.quantity" . }}.isGreaterThan(quantity('0')))
{{- end }}

{{/* How much of the resource `name` a container asks for. */}}
{{- define "gpuwaste.cel.quantity" -}}
quantity(string({{ . }}.?resources.?limits[?name].or({{ . }}.?resources.?requests[?name]).orValue('0')))
{{- end }}
