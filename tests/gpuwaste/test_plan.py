"""`gpuwaste plan` on the demo's repository."""

import subprocess

import pytest
import yaml

from core.model.remedies.replays import shortage
from sandbox import demo, research, servers
from sandbox.cluster import Cluster, Node, quiet
from tests.support import gpuwaste, loaded, one_line_error, replica
from tests.support.edits import deployment

pytestmark = pytest.mark.slow

CAPTIONS = "apps/vision/caption-demo.yaml"


def checkout(folder, files):
    servers.write_files(folder, files)
    return folder


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in folder.rglob("*.yaml")}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_prints_the_patch_that_write_makes_and_a_second_run_changes_nothing(store, tmp_path, newline):
    files = {path: text.replace("\n", newline) for path, text in research.FILES.items()}
    shown, written = (checkout(tmp_path / name, files) for name in ("shown", "written"))
    patch = subprocess.check_output([demo.GPUWASTE, "plan", *store.flags, "--checkout", shown])  # bytes keep the \r
    assert contents(shown) == files
    subprocess.run(["git", "apply"], input=patch, cwd=shown, check=True)

    for summary in ("written;", "0 changes to 0 files"):
        assert summary in gpuwaste("plan", *store.flags, "--checkout", written, "--write").stderr
        assert contents(written) == contents(shown)
    assert contents(written)[CAPTIONS] == files[CAPTIONS].replace("replicas: 2", "replicas: 0")


def test_a_refused_edit_is_advice_and_a_broken_file_is_named(store, tmp_path):
    outside = checkout(tmp_path / "outside", {"a.yaml": research.FILES[CAPTIONS]}) / "a.yaml"
    folder = checkout(
        tmp_path / "repo", {"broken.yaml": "caption-demo: [\n", "other.yaml": "a: [\n", "huge.yaml": "#" * (1 << 21)}
    )
    (folder / "link.yaml").symlink_to(outside)
    done = gpuwaste("plan", *store.flags, "--checkout", folder, "--write")
    assert (done.returncode, outside.read_text()) == (0, research.FILES[CAPTIONS])
    assert "No edit: broken.yaml could not be read" in done.stdout
    assert all(f"Skipped {name}.yaml: " in done.stderr for name in ("broken", "huge", "link"))
    assert "other.yaml" not in done.stderr


def test_edits_to_one_overlay_add_up(tmp_path):
    names = ("one", "two", "three")
    files = {f"base/{name}.yaml": deployment(name, None) for name in names}
    files["base/kustomization.yaml"] = f"resources: {[f'{name}.yaml' for name in names]}\n"
    files["ml/kustomization.yaml"] = "namespace: ml\nresources: [../base]\n"
    pods = [replica("ml", name, [quiet()], "gpu") for name in names]
    with loaded(Cluster([Node("gpu", "a100", 3)], pods, interval=240)) as store:
        gpuwaste("plan", *store.flags, "--checkout", checkout(tmp_path, files), "--write")
    entries = yaml.safe_load(contents(tmp_path)["ml/kustomization.yaml"])["replicas"]
    assert {entry["name"]: entry["count"] for entry in entries} == dict.fromkeys(names, 0)


def test_it_needs_a_folder(store, tmp_path):
    assert "Pass --checkout" in one_line_error(gpuwaste("plan", *store.flags))
    assert "is not a folder" in one_line_error(gpuwaste("plan", *store.flags, "--checkout", tmp_path / "missing"))


def test_an_autoscaler_comes_with_its_policy_and_its_shortage(store, tmp_path):
    (replay,) = (finding.evidence.replay for finding in store.scan().findings if finding.evidence.replay)
    output = gpuwaste("plan", *store.flags, "--checkout", checkout(tmp_path, research.FILES)).stdout
    comments = output.replace("\n#   ", " ")
    assert str(replay.chosen.policy) in comments
    assert shortage(replay.chosen) in comments
