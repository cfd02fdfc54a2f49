"""One cluster with something for every action, and an API server that judges the edited objects."""

import os
from functools import cache

import pytest
import yaml

from sandbox.cluster import Node, Pod, between, busy, notebook, quiet
from tests.support import kube_apiserver, replica, shared_data
from tests.support.edits import Bench, small, survey_of, waiting

BUILT_IN = ("v1", "apps/v1", "batch/v1", "autoscaling/v2")


@pytest.fixture(scope="session")
def validate():
    """A strict dry run. A custom kind needs its CRD, which is among the shared data."""
    with kube_apiserver() as api:

        @cache
        def install(group, kind):
            pattern = "application-crd.yaml" if kind == "Application" else f"{group}_{kind.lower()[:-1]}*.yaml"
            paths = list(shared_data("crds").glob(f"*/{pattern}")) if os.environ.get("SHARED_DATA") else []
            for path in paths:
                api.install(yaml.load(path.read_bytes(), yaml.CSafeLoader))
            return bool(paths)

        def validate(one):
            version = one.get("apiVersion", "")
            if version in BUILT_IN or (version and install(version.partition("/")[0], one["kind"])):
                name = one["metadata"].get("namespace", "default")
                if not api.exists(namespace := {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}):
                    api.create(namespace)
                api.dry_run(one)

        yield validate


@pytest.fixture(scope="session")
def scan_result():
    served = [("ReplicaSet", "m-5d9c7b6f4"), ("Deployment", "m"), ("InferenceService", "model")]
    pods = [
        replica("ml", "idle", [quiet()], "big"),
        replica("ml", "wide", [busy(), quiet(0), quiet(0), quiet(0)], "big"),
        replica("prod", "twin", [quiet()], "big"),
        replica("staging", "twin", [busy()], "big"),
        Pod("ml", "db-0", [quiet()], "big", [("StatefulSet", "db")]),
        Pod("kf", "lab-0", [quiet()], "big", [("StatefulSet", "lab"), ("Notebook", "lab")]),
        notebook("hub", "left", [quiet()], "big"),
        notebook("long", "left", [quiet()], "big"),
        notebook("long", "gone", [between(70, 60, busy())], "big", ended=50),
        Pod("jobs", "earlier-1", [busy()] * 5, "big", [("Job", "earlier")], age=90, ended=60),
        *waiting("jobs", "Job", "train"),
        *small("small", 0.03),
        *small("slices", 0.05),
        Pod("ml", "m-5d9c7b6f4-x7k2p", [quiet()], "big", served),
    ]
    nodes = [
        Node("big", "a100", 20),
        Node("small", "small", 6, "L4"),
        Node("slices", "slices", 6),
        Node("spare", "spare"),
    ]
    return survey_of(nodes, pods)


@pytest.fixture
def bench(scan_result, validate):
    return Bench(scan_result, validate)
