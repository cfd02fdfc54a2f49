{{- if .Values.kueueExample.enabled }}
{{- $own := .Values.kueueExample }}
{{- if not $own.namespaces }}
{{- fail "kueueExample.namespaces is empty, so nobody could use the queues. Name the teams' namespaces." }}
{{- end }}
{{- $prefix := include "gpuwaste.name" . }}
{{- /* Batch work may borrow every idle interactive GPU, and is preempted when its owner wants it back. Interactive
work may borrow only half of the batch GPUs, since it too is preempted for what it has borrowed. */}}
{{- $queues := dict
  "interactive" (dict "gpus" $own.interactiveGpus "borrows" (div $own.batchGpus 2) "weight" 2 "priority" 1000 "within" "Never")
  "batch" (dict "gpus" $own.batchGpus "borrows" $own.interactiveGpus "weight" 1 "priority" 100 "within" "LowerPriority")
}}
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: {{ $prefix }}-gpu
  labels: {{ include "gpuwaste.bot" . }}
spec:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
{{- range $kind, $queue := $queues }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: {{ $prefix }}-{{ $kind }}
  labels: {{ include "gpuwaste.bot" $ }}
value: {{ $queue.priority }}
description: For {{ $kind }} GPU work.
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: {{ $prefix }}-{{ $kind }}
  labels: {{ include "gpuwaste.bot" $ }}
spec:
  cohortName: {{ $prefix }}
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $own.namespaces }}}
  queueingStrategy: BestEffortFIFO
  fairSharing: {weight: {{ $queue.weight }}}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: {{ $queue.within }}}
  resourceGroups:
    # Kueue admits nothing that asks for a resource with no quota, so the others have one that never binds.
    - coveredResources: [nvidia.com/gpu, cpu, memory, ephemeral-storage]
      flavors:
        - name: {{ $prefix }}-gpu
          resources:
            - {name: nvidia.com/gpu, nominalQuota: {{ int64 $queue.gpus }}, borrowingLimit: {{ int64 $queue.borrows }}}
            - {name: cpu, nominalQuota: 1M}
            - {name: memory, nominalQuota: 4Pi}
            - {name: ephemeral-storage, nominalQuota: 4Pi}
{{- range $own.namespaces }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: {{ $kind }}
  namespace: {{ quote . }}
  labels: {{ include "gpuwaste.bot" $ }}
spec:
  clusterQueue: {{ $prefix }}-{{ $kind }}
{{- end }}
{{- end }}
{{- end }}
