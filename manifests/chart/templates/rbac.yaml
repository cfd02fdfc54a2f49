{{- $name := printf "%s-%s" (include "gpuwaste.name" .) .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gpuwaste.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ include "gpuwaste.bot" . }}
rules:
  {{- range $group, $_ := .Values.rbac.alsoList }}
  {{- if has $group (list "" "*") }}
  {{- fail "rbac.alsoList may not name the core group, since that has the Secrets." }}
  {{- end }}
  {{- end }}
  {{- include "gpuwaste.listed" . }}
  # The one ConfigMap that says how few nodes Cluster Autoscaler keeps in each group.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{ include "gpuwaste.bot" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "gpuwaste.name" . }}, namespace: {{ .Release.Namespace | quote }}}
