"""Time for `fit` to answer on the nodes of Alibaba's openb trace, once they are read from a real API server.

Run as `python -m benchmarks.fit FOLDER`, the one with openb_node_list_all_node.csv.gz. The trace does not say where its
pods ran, so they are dealt out at random, several times over, and the last of them are left waiting.
"""

import argparse
import csv
import gzip
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from core.fleet.fit import fit
from core.sources.objects.from_api import read_objects
from core.sources.source import inventory_without_metrics
from gpuwaste.settings import Settings
from gpuwaste.wiring import App
from sandbox.apiserver import Object, kube_apiserver

Row = dict[str, str]

WAITING = 800
IDLE_SHARE = 0.1
RUNS = 5


def rows(path: Path) -> list[Row]:
    with gzip.open(path, "rt") as file:
        return list(csv.DictReader(file))


def amounts(row: Row, gpus: str) -> Object:
    """Returns a row's CPU, memory and GPUs as Kubernetes resources. `gpus` names the column that counts the GPUs."""
    return {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", "nvidia.com/gpu": row[gpus]}


def node(row: Row) -> Object:
    metadata = {"name": row["sn"], "labels": {"nvidia.com/gpu.product": row["model"]}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": amounts(row, "gpu")}}


def pod(name: str, row: Row, on: str) -> Object:
    """Returns a Job's pod with the row's resources, bound to the node `on`, or waiting if that is empty."""
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    container = {"name": "main", "image": "example.com/simulated:1", "resources": {"limits": amounts(row, "num_gpu")}}
    metadata = {"name": name, "ownerReferences": [owner]}
    spec = {"containers": [container], "nodeName": on}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def dealt(nodes: list[Row], pods: list[Row], rng: random.Random) -> list[Object]:
    """Returns pods drawn at random and placed on random GPU nodes with room, until WAITING of them have found none."""
    left = {}
    for row in nodes:
        if row["model"]:
            left[row["sn"]] = [int(row[key]) for key in ("cpu_milli", "memory_mib", "gpu")]
    names = list(left)
    placed: list[Object] = []
    waiting: list[Object] = []
    while len(waiting) < WAITING:
        row = rng.choice(pods)
        pod_name = f"pod-{len(placed) + len(waiting)}"
        asked = [int(row[key]) for key in ("cpu_milli", "memory_mib", "num_gpu")]
        for name in rng.sample(names, len(names)):
            remaining = [free - wanted for free, wanted in zip(left[name], asked, strict=True)]
            if min(remaining) >= 0:
                left[name] = remaining
                placed.append(pod(pod_name, row, name))
                break
        else:
            waiting.append(pod(pod_name, row, ""))
    return placed + waiting


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rng = random.Random(1)
    nodes = rows(folder / "openb_node_list_all_node.csv.gz")
    gpu_pods = [row for row in rows(folder / "openb_pod_list_default.csv.gz") if row["num_gpu"] != "0"]
    pods = dealt(nodes, gpu_pods, rng)
    with kube_apiserver() as api, ThreadPoolExecutor(4) as pool:
        list(pool.map(api.create, [*map(node, nodes), *pods]))
        settings = Settings(kubeconfig=api.kubeconfig)
        start = time.perf_counter()
        inventory = inventory_without_metrics(read_objects(App(settings).api_server), settings, time.time())
        read = time.perf_counter() - start
    idle = [key for key, one in inventory.workloads.items() if one.pods and rng.random() < IDLE_SHARE]
    seconds = []
    for _ in range(RUNS):
        start = time.perf_counter()
        answer = fit(inventory, settings, settings.resource, None, idle)
        seconds.append(time.perf_counter() - start)
    print(
        f"{len(nodes):,} nodes and {len(pods):,} pods read in {read:.1f} s. {answer.headline}; a plan for "
        f"{sum(bool(job.plan) for job in answer.pending)} of {len(answer.pending)} waiting jobs. "
        f"Answered in {statistics.median(seconds):.2f} s, slowest of {RUNS} {max(seconds):.2f} s"
    )


if __name__ == "__main__":
    main()
