"""Renders a remedy against some files, and has the real Kustomize, Helm and API server say what it did."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from core.artifacts.formats import is_readable
from core.artifacts.index import Index
from core.artifacts.plan import plan_edits
from core.artifacts.repository import Repository
from core.artifacts.search.find import Finder
from core.decision.remedies import group_into_remedies
from core.model.base import replace
from core.model.cluster.inventory import Origin
from core.model.cluster.platform import Platform
from core.model.cluster.scheduling import NodeResources, PodRequest
from core.model.cluster.selectors import metric_label_name
from core.model.remedies.proposals import Proposal
from core.model.trees import walk
from sandbox import servers
from sandbox.cluster import Cluster, Pod, busy
from sandbox.research_files import deployment_manifest
from tests.support import loaded, program, replica

CULL, ZERO, SHRINK = "cull_idle_notebook", "scale_to_zero", "shrink_gpu_request"
SLICE, MIG = "time_slice_node_pool", "mig_partition_node_pool"
QUEUE, RELEASE = "move_behind_kueue_queue", "release_empty_nodes"


def waiting(namespace, kind, name, gpus=2, pods=1):
    return [Pod(namespace, f"{name}-{n}", [busy()] * gpus, None, [(kind, name)], age=30) for n in range(pods)]


def small(pool, level):
    return [replica("search", f"{pool}-{n}", [busy(level, memory=1500)], pool) for n in range(6)]


def scan_of(nodes, pods):
    with loaded(Cluster(nodes, pods, interval=240)) as store:
        store.api.define("kueue.x-k8s.io", "v1beta2", "Workload")
        return store.scan_result()


def deployment(name="idle", namespace="ml", replicas=2, kind="Deployment"):
    text = deployment_manifest(namespace or "?", name, "Serves.", replicas, "a100", {})
    return text.replace("  namespace: ?\n", "").replace("  # each takes a whole GPU", "").replace("Deployment", kind)


def document(version, kind, name, namespace=None, **more):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | more.pop("metadata", {})
    return dump({"apiVersion": version, "kind": kind, "metadata": metadata, **more})


def flux(name, path, **spec):
    spec |= {"interval": "1h", "path": path, "prune": True, "sourceRef": {"kind": "GitRepository", "name": "git"}}
    return document("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec=spec)


def argo(name, namespace="ml", more=None, **source):
    source = {"repoURL": "https://github.com/acme/gitops.git"} | source
    spec = {"project": "default", "source": source, "destination": {"namespace": namespace}} | (more or {})
    return document("argoproj.io/v1alpha1", "Application", name, "argocd", spec=spec)


def chart(replicas="{{ .Values.replicaCount }}"):
    return {
        "chart/Chart.yaml": "apiVersion: v2\nname: server\nversion: 1.0.0\n",
        "chart/values.yaml": "replicaCount: 2\nautoscaling:\n  enabled: false\n",
        "chart/templates/d.yaml": deployment("{{ .Release.Name }}", None, replicas).replace("example.com/?", "x"),
    }


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def dump(content):
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False)


@dataclass
class Outcome:
    proposal: Proposal
    before: dict
    after: dict
    bench: "Bench"

    @property
    def refusal(self):
        """Why there is no edit. A reason that only adds a file's name gives way to the one inside it."""
        reason = self.proposal.no_edit_because
        while reason and "reason" in reason.facts:
            reason = reason.facts["reason"]
        return reason

    @property
    def doubt(self):
        """Why the likeliest file is not proved to be the source."""
        return self.refusal.facts.get("unproved", self.refusal).facts["doubt"].kind

    @property
    def cautions(self):
        return {risk.kind for risk in self.proposal.risks}

    @property
    def diff(self):
        """By path, without indentation."""
        assert not self.refusal
        lines = [(edit.path, line[0] + line[1:].strip()) for edit in self.proposal.edits for line in edit.diff]
        return {path: [line for its, line in lines if its == path] for path in self.proposal.paths}

    def changed(self, *command):
        """The fields that differ in a command's output, or with none, in the edited files. The objects are valid."""
        assert not self.refusal
        before, after = (self._objects(files, command) for files in (self.before, self.after))
        old, new = _fields(before), _fields(after)
        for one in after:
            if one not in before:
                self.bench.validate(one)
        return {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}

    def _objects(self, files, command):
        text = run(files, *command) if command else "\n---\n".join(files.get(path, "") for path in self.proposal.paths)
        return list(filter(None, yaml.safe_load_all(text)))


def _fields(objects):
    return {
        " ".join(filter(None, [one.get("kind"), ".".join(map(str, keys))])): value
        for one in objects
        for keys, value in walk(one)
        if not isinstance(value, dict | list)
    }


def run(files, name, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        servers.write_files(Path(folder), files)
        done = subprocess.run([program(name), *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def kustomize(folder):
    return "kustomize", "build", folder


def repository_of(files, name="acme/gitops"):
    links = {path: str(text) for path, text in files.items() if isinstance(text, Path)}
    contents = {
        path: text if isinstance(text, bytes) else text.encode() for path, text in files.items() if path not in links
    }
    return Repository(name, Index(contents, {path: "it is a link" for path in links if is_readable(path)}, links))


class Bench:
    def __init__(self, scan_result, validate):
        self.scan_result, self.validate = scan_result, validate
        self.neighbours = []
        self.charts = {}

    def remedy(self, action, target):
        chosen = [replace(f, action=action) for f in self.scan_result.findings if action in f.allowed_actions]
        return next(remedy for remedy in group_into_remedies(chosen, self.scan_result) if remedy.target.label == target)

    def on_nodes(self, pool, labels, **fields):
        """Returns a bench whose pool has other labels, in place of Karpenter's."""
        inventory = self.scan_result.inventory
        resources = NodeResources(labels={metric_label_name(key): value for key, value in labels.items()})
        moved = {node.name: replace(node, resources=resources, **fields) for node in inventory.nodes_in(pool)}
        return self.with_inventory(nodes=inventory.nodes | moved)

    def running(self, *deployers, **platform):
        """Returns a bench whose cluster runs some Applications, Kustomizations or GitRepositories."""
        return self.with_inventory(platform=Platform(deployers=tuple(map(yaml.safe_load, deployers)), **platform))

    def with_inventory(self, **fields):
        inventory = replace(self.scan_result.inventory, **fields)
        return Bench(replace(self.scan_result, inventory=inventory), self.validate)

    def __call__(self, action, target, files, sources=None, cluster="test", sizes=None, origin=None, **workload):
        """`origin` and `workload` change what is known of the target's workloads. A file that is a Path is a link."""
        remedy = self.remedy(action, target)
        if sizes:
            remedy = replace(remedy, advice=replace(remedy.advice, sizes=sizes))
        workload |= {"origin": Origin(**origin)} if origin else {}
        workloads, keys = self.scan_result.inventory.workloads, {finding.key for finding in remedy.findings}
        workloads = {key: replace(one, **workload) if key in keys else one for key, one in workloads.items()}
        inventory = replace(self.scan_result.inventory, workloads=workloads)

        def against(files):
            repositories = [repository_of(files), *self.neighbours]
            return plan_edits(remedy, Finder(repositories, inventory, cluster, sources or {}, self.charts))

        rendered = against(files)
        after = files | {file.path: file.after for file in rendered.files}
        assert against(after).files == [], "made a second time, it changes more"
        return Outcome(rendered.proposal, files, after, self)


def amd_request(gpus):
    return PodRequest(amounts=(("amd.com/gpu", gpus),), gpu_resources=frozenset({"amd.com/gpu"}))
