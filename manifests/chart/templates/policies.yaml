{{- define "gpuwaste.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{ include "gpuwaste.bot" .root }}
spec:
  policyName: {{ .name }}
  validationActions: [{{ .action }}]
  matchResources:
    namespaceSelector: {{- include "gpuwaste.tenantNamespaces" .root | nindent 6 }}
{{- end }}

{{- $prefix := printf "%s-%s" (include "gpuwaste.name" .) .Release.Namespace }}
{{- with .Values.policies.gpusPerPod }}
{{- if .enabled }}
{{- $name := printf "%s-gpus-per-pod" $prefix }}
{{- $amount := printf "%s.asInteger()" (include "gpuwaste.cel.quantity" "c") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{ include "gpuwaste.bot" $ }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{- include "gpuwaste.workloadRules" $ | nindent 6 }}
  matchConditions:
    - name: asks-for-gpus
      expression: | {{- include "gpuwaste.cel.hasGpus" "object" | nindent 8 }}
    # So that what was there before the policy can still be scaled down, or deleted past its finalizers.
    - name: has-new-containers
      expression: |
        request.operation == 'CREATE' || [{{ include "gpuwaste.cel.pod" "object" }}].exists(pod,
          [{{ include "gpuwaste.cel.pod" "oldObject" }}].exists(old,
            pod.containers != old.containers || pod.?initContainers.orValue([]) != old.?initContainers.orValue([])))
  variables:
    - name: pod
      expression: {{ include "gpuwaste.cel.pod" "object" | quote }}
    - name: init
      expression: variables.pod.?initContainers.orValue([])
    - name: order
      expression: variables.init.map(c, c.name)
    - name: sidecars
      expression: variables.init.filter(c, c.?restartPolicy.orValue('') == 'Always')
    - name: all
      expression: variables.pod.containers + variables.init
    # Each GPU resource, from the first container that has it. Kubernetes 1.30 has neither flatten nor distinct.
    - name: resources
      expression: |
        variables.all.map(c, {{- include "gpuwaste.cel.gpuNames" "c" | nindent 10 }}.filter(name,
            variables.all.filter(first, {{ include "gpuwaste.cel.quantity" "first" }}.isGreaterThan(quantity('0')))[0].name == c.name
          ).join(' ')
        ).join(' ').split(' ').filter(name, name != '')
    # As the scheduler counts each resource: the containers with the sidecars, or if that is more,
    # an init container with the sidecars that start before it.
    - name: gpus
      expression: |
        variables.resources.map(name, (
          [(variables.pod.containers + variables.sidecars).map(c, {{ $amount }}).sum()]
          + variables.init.map(one,
              ([one] + variables.sidecars.filter(c, variables.order.indexOf(c.name) < variables.order.indexOf(one.name)))
                .map(c, {{ $amount }}).sum())
        ).max()).sum()
  validations:
    - expression: variables.gpus <= {{ int64 .max }}
      messageExpression: "'A pod may have at most {{ int64 .max }} GPUs over all of its containers, and this asks for ' + string(variables.gpus) + '.'"
      reason: Forbidden
---
{{ include "gpuwaste.binding" (dict "root" $ "name" $name "action" .action) }}
{{- end }}
{{- end }}

{{- with .Values.policies.jobDeadline }}
{{- if .enabled }}
{{- $name := printf "%s-job-deadline" $prefix }}
{{- $deadline := printf "%s.?activeDeadlineSeconds" (include "gpuwaste.cel.job" "object") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{ include "gpuwaste.bot" $ }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: asks-for-gpus
      expression: | {{- include "gpuwaste.cel.hasGpus" "object" | nindent 8 }}
    # So that what was there before the policy can still be suspended, resumed or deleted past its finalizers.
    - name: has-new-gpus-or-a-new-deadline
      expression: |
        request.operation == 'CREATE'
        || {{ $deadline }}.orValue(-1)
          != {{ include "gpuwaste.cel.job" "oldObject" }}.?activeDeadlineSeconds.orValue(-1)
        || !{{ include "gpuwaste.cel.hasGpus" "oldObject" | indent 8 | trim }}
  variables:
    - name: deadline
      expression: {{ quote $deadline }}
  validations:
    - expression: variables.deadline.hasValue() && variables.deadline.value() <= {{ int64 .maxSeconds }}
      messageExpression: |
        'A job with GPUs needs ' + (request.kind.kind == 'CronJob' ? 'spec.jobTemplate.' : '')
        + 'spec.activeDeadlineSeconds, of at most {{ int64 .maxSeconds }}.'
      reason: Forbidden
---
{{ include "gpuwaste.binding" (dict "root" $ "name" $name "action" .action) }}
{{- end }}
{{- end }}
