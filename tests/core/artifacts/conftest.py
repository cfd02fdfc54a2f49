"""One cluster with something for every action, and an API server that judges the edited objects."""

import os
from functools import cache

import pytest
import yaml

from sandbox.cluster import Node, Pod, between, busy, notebook, quiet
from tests.support import kube_apiserver, replica, shared_data
from tests.support.edits import Bench, scan_of, small, waiting

# Files for other tools, which no API server takes.
NOT_KUBERNETES = ("eksctl.io/", "kustomize.config.k8s.io/")
BUILT_IN = ("v1", "apps/v1", "batch/v1", "autoscaling/v2")


@pytest.fixture(scope="session")
def dry_run():
    """A strict dry run. Returns whether it could be made: a custom kind needs its CRD, from the shared data."""
    with kube_apiserver() as api:

        @cache
        def install(group, kind):
            pattern = "application-crd.yaml" if kind == "Application" else f"{group}_{kind.lower()[:-1]}*.yaml"
            paths = list(shared_data("crds").glob(f"*/{pattern}"))
            for path in paths:
                api.install(yaml.load(path.read_bytes(), yaml.CSafeLoader))
            return bool(paths)

        def dry_run(one):
            version = one.get("apiVersion", "")
            if not version or version.startswith(NOT_KUBERNETES):
                return True
            group = version.partition("/")[0]
            if version not in BUILT_IN and not (os.environ.get("SHARED_DATA") and install(group, one["kind"])):
                return False
            name = one["metadata"].get("namespace", "default")
            if not api.exists(namespace := {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}):
                api.create(namespace)
            api.dry_run(one)
            return True

        yield dry_run


@pytest.fixture
def validate(dry_run, request):
    """Has the API server judge an object. A test that passes without its CRDs is reported as skipped."""

    def validate(one):
        if not dry_run(one):
            request.node.unchecked = f"passed, but a {one['kind']} was not validated: no CRD under SHARED_DATA"

    return validate


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if why := getattr(item, "unchecked", None):
        pytest.skip(why)
    return result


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
    return scan_of(nodes, pods)


@pytest.fixture
def bench(scan_result, validate):
    return Bench(scan_result, validate)
