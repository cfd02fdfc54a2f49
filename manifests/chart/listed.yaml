# All that the bot may list, by API group.
"": [namespaces, nodes, pods, replicationcontrollers, resourcequotas]

# What makes a change unsafe, or tells what a pod holds.
autoscaling: [horizontalpodautoscalers]
keda.sh: [scaledobjects]
policy: [poddisruptionbudgets]
resource.k8s.io: [resourceclaims]
kueue.x-k8s.io: [clusterqueues, localqueues, resourceflavors, workloads]

# How far a pool may grow.
karpenter.sh: [nodepools]

# What owns GPU pods, for its keep annotation.
apps: [daemonsets, deployments, replicasets, statefulsets]
batch: [cronjobs, jobs]
batch.volcano.sh: [cronjobs, jobs]
jobset.x-k8s.io: [jobsets]
kubeflow.org: [jaxjobs, mpijobs, mxjobs, notebooks, paddlejobs, pytorchjobs, tfjobs, workspaces, xgboostjobs]
kubeai.org: [models]
leaderworkerset.x-k8s.io: [leaderworkersets]
orchestration.aibrix.ai: [podsets, rayclusterfleets, rayclusterreplicasets, rolesets, stormservices]
production-stack.vllm.ai: [vllmruntimes]
ray.io: [rayclusters, raycronjobs, rayjobs, rayservices]
serving.knative.dev: [configurations, revisions, services]
serving.kserve.io: [inferenceservices, llminferenceservices]
sparkoperator.k8s.io: [scheduledsparkapplications, sparkapplications]
trainer.kubeflow.org: [trainjobs]
argoproj.io: [applications, cronworkflows, rollouts, workflows]

# What tells where a workload's source is, with Argo CD's applications above.
helm.toolkit.fluxcd.io: [helmreleases]
kustomize.toolkit.fluxcd.io: [kustomizations]
source.toolkit.fluxcd.io: [gitrepositories]
