"""Each of the five ways in which the world varies takes one new module or row, and no other change.

The vendor Acme is made up. Each test adds to a registry what such a module would hold.
"""

import json
from contextlib import contextmanager

import pytest

from core.actions import ACTIONS
from core.actions.action import Action
from core.actions.changes import SetField
from core.artifacts.deployers import DEPLOYERS
from core.artifacts.deployers.deployer import Deployer, Release
from core.artifacts.formats import FORMATS
from core.artifacts.formats.format import FileFormat, as_loaded
from core.model.cluster.kinds import KINDS, SERVICE, WorkloadKind
from core.model.remedies.proposals import Advice
from core.sources.allocators import ALLOCATORS
from core.sources.allocators.allocator import Allocator
from core.sources.exporters import GPU_EXPORTERS
from core.sources.exporters.exporter import GpuExporter, Metric, Signal
from tests.support import Loaded, loaded, one_idle_one_busy
from tests.support.edits import ZERO, Bench, chart, deployment, document
from tests.support.scheduling import container, inventory, node, pod


@contextmanager
def added(registry, entry):
    registry.append(entry)
    try:
        yield
    finally:
        registry.remove(entry)


@pytest.fixture(scope="module")
def store():
    with loaded(one_idle_one_busy()) as store:
        yield store


@pytest.fixture(scope="module")
def bench(store):
    return Bench(store.scan_result(), validate=lambda _: None)


def test_an_exporter_says_only_its_metrics_and_labels(prometheus):
    exporter = GpuExporter(
        name="Acme",
        metrics={Signal.UTILIZATION: (Metric("acme_busy_percent", unit=100, ceiling=100),)},
        id_labels=("serial",),
        node_and_index_labels=("host", "slot"),
        holder_labels=(("user_namespace", "user_pod"),),
        host_labels=("host",),
        pod_names="acme-exporter-.*",
    )

    def as_acme(labels):
        if not labels["__name__"].startswith("DCGM"):
            return labels
        name = "acme_busy_percent" if labels["__name__"] == "DCGM_FI_DEV_GPU_UTIL" else f"x_{labels['__name__']}"
        holder = {"user_namespace": labels.get("exported_namespace", ""), "user_pod": labels.get("exported_pod", "")}
        return {"__name__": name, "serial": labels["UUID"], "host": labels["Hostname"], **holder}

    store = Loaded.into(one_idle_one_busy(relabel=as_acme), prometheus)
    with added(GPU_EXPORTERS, exporter):
        report = store.scan()
    assert ([(finding.label, finding.kind) for finding in report.findings], report.unjudged) == (
        [("ml/idle", "idle")],
        (),
    )


def test_an_allocator_says_only_its_resources_and_their_size():
    class Halves(Allocator):
        resources = "acme_io_half"

        def hands_out(self, resource):
            return resource in ("acme_io_half", "acme.io/half")

        def stated_sharers(self, resource, node):
            return 2

    holder = pod("holder", 0, "a", containers=[container(1, resource="acme.io/half")])
    with added(ALLOCATORS, Halves()):
        cluster = inventory([node("a", 8, resource="acme.io/half")], [holder])
    assert (cluster.nodes["a"].gpus, cluster.workloads["default/Pod/holder"].gpus) == (4, 0.5)


def test_a_workload_kind_says_only_its_class_and_the_field_that_scales_it(bench):
    files = {"a.yaml": document("acme.io/v1", "Model", "idle", "ml", spec={"copies": 2})}
    with added(KINDS, WorkloadKind("acme.io", "Model", SERVICE, replicas=("spec", "copies"))):
        made = bench(ZERO, "ml/idle", files, kind="Model", api_group="acme.io")
    assert made.changed() == {"Model spec.copies": 0}


def test_a_deployer_says_only_which_layers_make_a_release(bench):
    class Acme(Deployer):
        def releases(self):
            for release in self.repository.objects("AcmeRelease"):
                yield Release(release, [release.content["values"]], chart_folder=release.content["chart"])

    release = document("acme.io/v1", "AcmeRelease", "idle", "ml", chart="chart", values="one.yaml")
    files = chart() | {"release.yaml": release, "one.yaml": "replicaCount: 3\n", "two.yaml": "replicaCount: 4\n"}
    with added(DEPLOYERS, Acme):
        assert bench(ZERO, "ml/idle", files).diff == {"one.yaml": ["-replicaCount: 3", "+replicaCount: 0"]}


def test_a_format_says_only_how_to_read_text_and_set_a_field_in_it(bench):
    class Acme(FileFormat):
        def claims(self, path):
            return path.endswith(".acme")

        def documents(self, text):
            return [as_loaded(json.loads(text))]

        def kinds_in(self, path, text):
            return {json.loads(text)["kind"]}

        def with_fields(self, text, fields):
            content = json.loads(text)
            for (_, section, key), value in fields:
                content[section][key] = value
            return json.dumps(content)

    idle = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "ml", "name": "idle"}}
    with added(FORMATS, Acme()):
        made = bench(ZERO, "ml/idle", {"a.acme": json.dumps(idle | {"spec": {"replicas": 2}})})
    assert json.loads(made.after["a.acme"]) == idle | {"spec": {"replicas": 0}}


def test_an_action_says_only_what_it_is_for_its_words_and_its_fields(store, monkeypatch):
    class Pause(Action):
        purpose = "an idle Deployment"

        def applies_to(self, finding, workload):
            return finding.kind == "idle"

        def advise(self, target, findings, scan_result):
            return Advice(title=f"Pause {target.name}", how="Set `spec.paused`.")

        def changes(self, remedy, finder, inventory):
            yield SetField(finder.workload(inventory.workloads[remedy.target.key]), ("spec", "paused"), True)

    monkeypatch.setitem(ACTIONS, "pause", Pause())
    made = Bench(store.scan_result(), validate=lambda _: None)("pause", "ml/idle", {"a.yaml": deployment()})
    assert made.changed() == {"Deployment spec.paused": True}
