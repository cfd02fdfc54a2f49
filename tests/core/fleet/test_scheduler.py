"""On seeded random clusters, the slots are as many as a real kube-scheduler fills."""

import random
from datetime import UTC, datetime

import pytest

from core.fleet.fit import fit
from core.placement.capacity import Capacity
from core.sources.objects.from_api import read_objects
from core.sources.source import inventory_without_metrics
from gpuwaste.settings import Settings
from gpuwaste.wiring import App
from sandbox.apiserver import kube_scheduler
from tests.support import eventually, fresh_apiserver, program
from tests.support.scheduling import GPU, container, node, pod

pytestmark = pytest.mark.slow

TAINTS = [
    {"key": GPU, "value": "present", "effect": "NoSchedule"},
    {"key": "dedicated", "value": "research", "effect": "NoSchedule"},
    {"key": "dedicated", "value": "serving", "effect": "NoExecute"},
    {"key": "old", "effect": "PreferNoSchedule"},
]
TOLERATIONS = [
    {"key": GPU, "operator": "Exists"},
    {"key": "dedicated", "value": "research"},
    {"key": "dedicated", "operator": "Exists", "effect": "NoExecute"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
]
EXPRESSIONS = [
    {"key": "example.com/zone", "operator": "In", "values": ["a", "b"]},
    {"key": "example.com/zone", "operator": "NotIn", "values": ["a"]},
    {"key": "fastDisk", "operator": "Exists"},
    {"key": "fastDisk", "operator": "DoesNotExist"},
    {"key": "generation", "operator": "Gt", "values": ["2"]},
    {"key": "generation", "operator": "Lt", "values": ["10"]},
]


@pytest.fixture(scope="module")
def api():
    program("kube-scheduler")
    with fresh_apiserver() as server, kube_scheduler(server):
        yield server


def create(api, item):
    api.create({key: value for key, value in item.items() if key != "hours"})


def build(api, rng, name):
    """Each cluster's nodes have a label of their own, so that one server does for all."""
    for n in range(14):
        labels = {
            "cluster": name,
            "example.com/zone": rng.choice("abc"),
            "generation": rng.choice(["1", "3", "12", "x"]),
        }
        labels |= {"fastDisk": "yes"} if rng.random() < 0.5 else {}
        sizes = rng.choice([2, 4, 8, 8]), rng.choice(["15890m", "48", "96"]), rng.choice(["120G", "256Gi", "1Ti"])
        spec = {"taints": rng.sample(TAINTS, rng.choice([0, 0, 1, 2])), "unschedulable": rng.random() < 0.15}
        resource = GPU if rng.random() < 0.9 else "nvidia.com/mig-1g.10gb"
        create(api, node(f"{name}-{n}", *sizes, rng.choice([4, 110, 110]), labels, resource, **spec))
        for m in range(rng.randrange(4)):
            starters = [
                container(rng.choice([0, 1]), rng.choice(["100m", "12"]), "20Gi", f"init-{k}", **sidecar)
                for k, sidecar in enumerate(rng.choices([{}, {"restartPolicy": "Always"}], k=rng.randrange(3)))
            ]
            sizes = rng.choice([0, 1, 2]), f"{name}-{n}", rng.choice(["250m", "3.3", "8"]), rng.choice(["1e9", "30Gi"])
            status = {"status": {"phase": rng.choice(["Running", "Running", "Pending", "Succeeded", "Failed"])}}
            create(api, pod(f"{name}-{n}-{m}", *sizes, initContainers=starters) | status)


def read(api):
    settings = Settings(kubeconfig=api.kubeconfig)
    return inventory_without_metrics(
        read_objects(App(settings).api_server), settings, datetime.now(UTC).timestamp() + 60
    )


def placed(api, name, probe, pods):
    for n in range(pods):
        create(api, probe | {"metadata": {"name": f"{name}-probe-{n}", "labels": {"probe": name}}})

    def settled():
        items = api.items(f"/api/v1/pods?labelSelector=probe={name}")
        return all(item["status"].get("conditions") for item in items) and items

    return sum("nodeName" in item["spec"] for item in eventually(settled))


@pytest.mark.parametrize("seed", range(11))
def test_the_command_counts_the_pods_that_the_scheduler_places(api, seed):
    rng, name = random.Random(seed), f"flags-{seed}"
    build(api, rng, name)
    gpus, cpu, memory = rng.choice([1, 1, 2, 3]), rng.choice(["0", "500m", "7.9", "20"]), rng.choice(["8Gi", "60G"])
    selector = {"cluster": name} | rng.choice([{}, {}, {"fastDisk": "yes"}])
    keys = rng.choice([[], ["dedicated"]])

    size = fit(read(api), Settings(cpu=cpu, memory=memory, node_selector=selector, tolerate=keys), GPU, gpus, ()).sizes[
        0
    ]

    tolerations = [{"key": key, "operator": "Exists"} for key in (GPU, *keys)]
    probe = pod("", gpus, None, cpu, memory, nodeSelector=selector, tolerations=tolerations)
    assert placed(api, name, probe, size.slots + 2) == size.slots > 0
    nodes = {item["spec"].get("nodeName") for item in api.items(f"/api/v1/pods?labelSelector=probe={name}")}
    assert len(nodes - {None}) == size.eligible_nodes


@pytest.mark.parametrize("seed", range(12))
def test_a_waiting_pods_own_affinity_and_tolerations_are_read_as_the_scheduler_reads_them(api, seed):
    rng, name = random.Random(100 + seed), f"spec-{seed}"
    build(api, rng, name)
    terms = [{"matchExpressions": rng.sample(EXPRESSIONS, rng.choice([1, 2]))} for _ in range(2)]
    terms.append({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"{name}-0"]}]})
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    spec = {"nodeSelector": {"cluster": name}, "affinity": affinity, "tolerations": rng.sample(TOLERATIONS, 2)}
    probe = pod(name, rng.choice([1, 2]), None, "3", "10Gi", initContainers=[container(0, "6", name="init")], **spec)
    create(api, probe | {"spec": probe["spec"] | {"schedulerName": "nobody"}})

    inventory = read(api)
    request = inventory.workloads[f"default/Pod/{name}"].pending_pods[0].request
    slots = int(Capacity.on(inventory.nodes.values()).slots(request).sum())

    assert placed(api, name, probe, slots + 2) == slots > 0
