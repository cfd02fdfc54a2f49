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
