# Values for the kube-state-metrics chart, which export the labels that rules.yaml reads.
# In kube-prometheus-stack they go under `kube-state-metrics`. Merge them with any list that you have.
metricLabelsAllowlist:
  - nodes=[*]
  - pods=[workload,workload-type,job-type,type,component,role,purpose,app.kubernetes.io/component,notebook-name,notebooks.kubeflow.org/workspace-name,serving.kserve.io/inferenceservice,volcano.sh/job-name,leaderworkerset.sigs.k8s.io/name]
