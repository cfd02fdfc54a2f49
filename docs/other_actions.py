"""A small simulated cluster for the manual's diffs of the three actions that the demo's cluster has no use for."""

from sandbox.cluster import Cluster, Namespace, Node, Pod, StateMetrics, busy, quiet
from sandbox.research import Service
from sandbox.research_files import OPERATOR, pool_manifest

SLICED = """\
    devicePlugin:
      config:
        name: device-plugin-config
        create: true
        data:
          shared: |-
            version: v1
            sharing:
              timeSlicing:
                resources:
                  - name: nvidia.com/gpu
                    replicas: 2
"""

RANKER = Service("search", "ranker", "Uses one of its GPUs.", "a100-serving", ["serving-1"], busy(0.6))
TAGGER = Service("search", "tagger", "Would fit a MIG slice.", "a100-small", ["small-1"], busy(0.04, memory=4000))
SPELLER = Service("search", "speller", "Would too.", "a100-small", ["small-1"], busy(0.04, memory=4000))
PREVIEW = Service("search", "preview", "Shares a GPU.", "l4-shared", ["shared-1"] * 2, busy(0.04, memory=2000))

SETTINGS = {"GPUWASTE_THRESHOLD": "0", "GPUWASTE_KEEP_ANNOTATION_EXPORTED": "true"}
FILES = {
    "platform/gpu-operator.yaml": OPERATOR + SLICED,
    "platform/pools/a100-small.yaml": pool_manifest("a100-small"),
    "apps/search/ranker.yaml": RANKER.manifest().replace("nvidia.com/gpu: 1", "nvidia.com/gpu: 2"),
}


def cluster() -> Cluster:
    """Returns a cluster with a spare GPU, a pool that MIG would suit, and a time-sliced pool that is full."""
    (ranker,) = RANKER.pods()
    ranker.gpus = [RANKER.activity, quiet(0)]
    owners = [("ReplicaSet", "review-5d9c7b6f4"), ("Deployment", "review")]
    waiting = Pod("search", "review-5d9c7b6f4-x7k2p", owners=owners, age=30, pool="l4-shared")
    return Cluster(
        nodes=[
            Node("serving-1", "a100-serving", 2),
            Node("small-1", "a100-small", 2),
            Node("shared-1", "l4-shared", 1, "L4", replicas=2, labels={"nvidia.com/device-plugin.config": "shared"}),
        ],
        pods=[ranker, *TAGGER.pods(), *SPELLER.pods(), *PREVIEW.pods(), waiting],
        namespaces=[Namespace("search", "search")],
        state=StateMetrics(allowlist=True),
    )
