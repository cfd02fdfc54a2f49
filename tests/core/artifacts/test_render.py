"""From a remedy and a repository to changed lines, or to the reason why there are none."""

import pytest

from core.artifacts.index import Index
from core.artifacts.render import render
from core.decision.remedies import group
from sandbox.cluster import Node, Pod, StateMetrics, between, busy, notebook, quiet
from tests.support import loaded, one_idle_one_busy


def manifest(kind="Deployment", name="idle", namespace="\n  namespace: ml", replicas="2"):
    return f"apiVersion: apps/v1\nkind: {kind}\nmetadata:\n  name: {name}{namespace}\nspec:\n  replicas: {replicas}\n"


@pytest.fixture(scope="module")
def change():
    """The diff lines of a target's proposal by path, or else the reason against."""
    cluster = one_idle_one_busy(state=StateMetrics(allowlist=True))
    cluster.nodes.append(Node("gpu-2", "lab", 4))
    cluster.pods += [
        Pod("ml", "db-0", [quiet()], "gpu-2", [("StatefulSet", "db")]),
        notebook("hub", "left", [quiet()], "gpu-2"),
        notebook("long", "left", [quiet()], "gpu-2"),
        notebook("long", "gone", [between(70, 60, busy())], "gpu-2", ended=50),
    ]
    with loaded(cluster, with_api=False) as store:
        survey = store.survey(keep_annotation_exported=True)
    remedies = {remedy.target.label: remedy for remedy in group(survey.findings, survey)}

    def change(target, files):
        index = Index.of({path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()})
        proposal = render(remedies[target], "test", index, survey).proposal
        return proposal.no_edit_because or {
            edit.path: [line for e in proposal.edits for line in e.diff] for edit in proposal.edits
        }

    return change


SCALED = ["-  replicas: 2", "+  replicas: 0"]
NO_NAMESPACE = manifest(namespace="")


def test_the_manifest_is_found_by_kind_name_and_namespace(change):
    others = [manifest("StatefulSet"), manifest(name="idle-2"), manifest(namespace="\n  namespace: other")]
    files = {
        "all.yml": "---\n".join([*others, manifest(), manifest("StatefulSet", "db", replicas="3")]),
        "bad.yaml": "Deployment: [",
    }
    assert change("ml/idle", files) == {"all.yml": SCALED}
    assert change("ml/db", files) == {"all.yml": ["-  replicas: 3", "+  replicas: 0"]}


def test_a_kustomization_gives_the_namespace(change):
    files = {"app/d.yaml": NO_NAMESPACE, "app/kustomization.yaml": "namespace: ml\nresources: [./d.yaml]"}
    assert change("ml/idle", files) == {"app/d.yaml": SCALED}


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, "no plain manifest of ml/idle"),
        ({"a.yaml": NO_NAMESPACE}, "a.yaml has that name but sets no namespace"),
        *(
            (
                {"a.yaml": manifest(), "p.yml": patch, "kustomization.yaml": f"resources: [a.yaml]\n{entry}"},
                "overridden",
            )
            for entry, patch in (
                ("patches: [{path: p.yml}]", NO_NAMESPACE),
                ("patchesStrategicMerge: [./p.yml]", NO_NAMESPACE),
                ("patches: [{path: p.yml, target: {kind: Deployment}}]", "- {op: add, path: /spec/replicas, value: 4}"),
            )
        ),
        ({"a.yaml": manifest(), "b.yaml": manifest()}, "each of a.yaml and b.yaml could be the one in use"),
        ({"a.yaml": manifest(replicas="0")}, "already says replicas: 0"),
        ({"a.yaml": manifest(replicas="${COUNT}")}, "not a plain number"),
        ({"a.yaml": manifest(replicas="{{ .Values.n }}")}, "a.yaml could not be read as YAML"),
        ({"a.yaml": manifest().encode("utf-16")}, "no plain manifest of ml/idle"),
        (
            {"a.yaml": manifest(), "kustomization.yaml": "resources: [a.yaml]\nreplicas: [{name: idle, count: 3}]"},
            "overridden through kustomization.yaml",
        ),
        (
            {
                "base/a.yaml": NO_NAMESPACE,
                "base/kustomization.yaml": "resources: [a.yaml]",
                "one/kustomization.yaml": "namespace: ml\nresources: [../base]",
                "two/kustomization.yaml": "namespace: other\nresources: [../base]",
            },
            "base/a.yaml is shared",
        ),
    ],
)
def test_an_edit_that_might_be_wrong_or_do_nothing_is_declined(change, files, reason):
    assert reason in change("ml/idle", files)


def test_a_file_that_expands_or_nests_without_bound_is_passed_over(change):
    bomb = "Deployment: &a0 [x]\n" + "".join(f"k{n}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    assert change(
        "ml/idle", {"bomb.yaml": bomb, "deep.yaml": "Deployment: " + "[" * 200_000, "a.yaml": manifest()}
    ) == {"a.yaml": SCALED}


@pytest.mark.parametrize(
    ("values", "diff"),
    [
        ("cull:\n  timeout: 86400 # a day\n", ["-  timeout: 86400 # a day", "+  timeout: 14400 # a day"]),
        ("jupyterhub:\n  cull: {timeout: 86400}\n", ["-  cull: {timeout: 86400}", "+  cull: {timeout: 14400}"]),
        ("cull:\n  enabled: false\n", ["-  enabled: false", "+  timeout: 14400", "+  enabled: true"]),
    ],
)
def test_the_hubs_own_culler_is_tightened(change, values, diff):
    files = {"hubs/hub/values.yaml": values, "hubs/long/values.yaml": values}
    assert change("hub/hub", files) == {"hubs/hub/values.yaml": diff}


def test_the_timeout_outlasts_the_longest_run_even_of_a_notebook_that_has_ended(change):
    (added,) = change("long/hub", {"long.yaml": "cull:\n  timeout: 604800\n"})["long.yaml"][1:]
    assert 10 * 3600 < int(added.split()[-1]) <= 12 * 3600


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ("cull:\n  timeout: 3600\n", "already culls after 1 h"),
        ("cull:\n  timeout: 0\n", "already culls after 10 min"),
        ("singleuser: {}\n", "it has no cull block"),
        ("cull:\n  enabled: false\n  users: true\n", "would also act on cull.users"),
    ],
)
def test_a_culler_is_never_loosened_or_made_harmful(change, values, reason):
    assert reason in change("hub/hub", {"hub/values.yaml": values})


def test_one_hub_name_in_two_clusters_folders_is_not_guessed_between(change):
    files = {"eu/hub/values.yaml": "cull: {timeout: 86400}", "us/hub/values.yaml": "singleuser: {}"}
    assert "could be the one in use" in change("hub/hub", files)
