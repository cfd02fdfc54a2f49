"""Owners are told that their files are kept, so the GPU culler is only added where their home folder lasts."""

import pytest

from core.actions.targets.gpu_culler import InstallDecline
from core.model.cluster.notebooks import NotebookSettings
from tests.core.artifacts.test_cullers import installed
from tests.support.edits import CULL, dump

VOLUMES = [{"name": "memory", "emptyDir": {}}, {"name": "nfs", "persistentVolumeClaim": {"claimName": "nfs"}}]


@pytest.mark.parametrize(
    ("mounts", "lasts"),
    [
        ([{"name": "memory", "mountPath": "/dev/shm"}], False),
        ([{"name": "memory", "mountPath": "/home/jovyan"}], False),
        ([{"name": "nfs", "mountPath": "/home/jovyan/shared"}], False),
        ([{"name": "nfs"}, "nfs"], False),
        ([{"name": "nfs", "mountPath": "/home"}], True),
        ({"home": {"name": "nfs", "mountPath": "/home/jovyan/"}}, True),
    ],
)
def test_with_no_storage_of_the_charts_only_a_mount_that_holds_the_home_counts(bench, mounts, lasts):
    storage = {"type": "none", "extraVolumes": VOLUMES, "extraVolumeMounts": mounts}
    reachable = bench.with_inventory(notebooks=NotebookSettings(culler_url="http://gpuwaste.ops.svc:8080"))
    made = reachable(CULL, "hub/hub", installed(dump({"singleuser": {"storage": storage}})))
    if lasts:
        assert made.proposal.paths == ["hubs/hub/values.yaml"]
    else:
        assert made.refusal.kind is InstallDecline.FILES_WOULD_BE_LOST
