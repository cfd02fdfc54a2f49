"""The text of the simulated research cluster's GitOps repository, commented as a real one would be."""

HUB_VALUES = """\
# Values for the zero-to-jupyterhub chart: release "hub", in the namespace "jupyterhub".
# All research teams share this hub.

hub:
  config:
    JupyterHub:
      authenticator_class: generic-oauth
    GenericOAuthenticator:
      username_claim: email  # people sign in with their work address

singleuser:
  image:
    name: example.com/research/notebook
    tag: "cuda12"
  storage:
    capacity: 100Gi  # home folders outlive the server
  nodeSelector:
    karpenter.sh/nodepool: a100-notebooks
  extraResource:
    limits:
      nvidia.com/gpu: "1"

# Stop servers that nobody is using.
cull:
  enabled: true
  timeout: 1209600  # seconds without activity
  every: 600
"""

HUB_RELEASE = """\
releases:
  - name: hub
    namespace: jupyterhub
    chart: jupyterhub/jupyterhub
    values: [values.yaml]
"""

FLUX = """\
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: gitops
  namespace: flux-system
spec:
  interval: 1m
  url: https://github.com/acme/gitops
  ref:
    branch: main
"""

FLUX_FOLDER = """\
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: {folder}
  namespace: flux-system
spec:
  interval: 10m
  path: ./{folder}
  prune: true
  sourceRef:
    kind: GitRepository
    name: gitops
"""

# The autoscaler of a service with no GPU. It shows where KEDA reaches Prometheus.
INDEXER_AUTOSCALER = """\
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: indexer
  namespace: search
spec:
  scaleTargetRef:
    name: indexer
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: sum(indexer_documents_pending)
        threshold: "500"
"""

OPERATOR = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: gpu-operator
  namespace: gpu-operator
spec:
  interval: 1h
  chart:
    spec:
      chart: gpu-operator
      sourceRef: {kind: HelmRepository, name: nvidia}
  values:
    driver:
      enabled: false  # the node image has it
"""

_POOL = """\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: {name}
spec:
  template:
    spec:
      nodeClassRef: {{group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}}
      requirements:
        - key: karpenter.k8s.aws/instance-gpu-name
          operator: In
          values: [{gpu_model}]
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: Never
"""

_JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}
  namespace: {namespace}
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        karpenter.sh/nodepool: {pool}
      containers:
        - name: main
          image: example.com/{namespace}/{name}:0.9
          resources:
            limits:
              nvidia.com/gpu: {gpus}
"""

_DEPLOYMENT = """\
# {purpose}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  namespace: {namespace}
{annotations}spec:
  replicas: {replicas}  # each takes a whole GPU
  selector:
    matchLabels:
      app: {name}
  template:
    metadata:
      labels:
        app: {name}
    spec:
      nodeSelector:
        karpenter.sh/nodepool: {pool}
      containers:
        - name: main
          image: example.com/{namespace}/{name}:1.4.2
          ports:
            - containerPort: 8080
          resources:
            requests:
              cpu: "2"
              memory: 16Gi  # the weights pass through RAM as they load
            limits:
              nvidia.com/gpu: 1
"""


def deployment_manifest(
    namespace: str, name: str, purpose: str, replicas: int, pool: str, annotations: dict[str, str]
) -> str:
    lines = "".join(f'    {key}: "{value}"\n' for key, value in annotations.items())
    block = f"  annotations:\n{lines}" if lines else ""
    return _DEPLOYMENT.format(
        namespace=namespace, name=name, purpose=purpose, replicas=replicas, pool=pool, annotations=block
    )


def pool_manifest(name: str) -> str:
    """Returns the YAML of a Karpenter NodePool, whose GPU model is the first word of its name."""
    return _POOL.format(name=name, gpu_model=name.partition("-")[0])


def job_manifest(namespace: str, name: str, gpus: int, pool: str) -> str:
    return _JOB.format(namespace=namespace, name=name, gpus=gpus, pool=pool)
