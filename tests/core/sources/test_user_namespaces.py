"""Notebooks of a hub that gives each user a namespace."""

import pytest
from pydantic import ValidationError

from core.decision.remedies import group_into_remedies
from core.model.cluster.notebooks import NotebookSettings
from sandbox.cluster import Cluster, Node, Pod, StateMetrics, between, busy, notebook, quiet
from tests.support import loaded


@pytest.mark.slow
def test_they_make_one_remedy_on_their_hub_whose_timeout_outlasts_every_users_run():
    pods = [
        notebook("jhub-ann", "ann", [quiet()], "n", age=30),
        notebook("jhub-bo", "bo", [quiet()], "n", age=30),
        notebook("jhub-gone", "gone", [between(20, 12, busy())], "n", age=30, ended=10),
        Pod("jhub-gone", "shell", [], "n"),
        Pod("lab-cy", "cy-nb", [quiet()], "n", age=30),
        Pod("lab-cy", "experiment", [quiet()], "n", age=30),
    ]
    with loaded(Cluster([Node("n", "a100", 5)], pods, state=StateMetrics(allowlist=True), hours=30)) as store:
        result = store.scan_result(user_namespaces={"jhub-*": "jhub", "lab-{user}/{user}-nb": "lab"})
    culls = [finding for finding in result.findings if finding.action == "cull_idle_notebook"]
    remedies = {remedy.target.label: remedy for remedy in group_into_remedies(culls, result)}
    users = {label: sorted(one.user for one in remedy.findings) for label, remedy in remedies.items()}
    assert users == {"jhub/hub": ["ann", "bo"], "lab/jupyterhub": ["cy"]}
    assert all(finding.is_notebook for finding in culls)
    assert remedies["jhub/hub"].advice.sizes["timeout"] >= 8 * 3600


@pytest.mark.parametrize(
    "settings",
    [
        *({"user_namespaces": {pattern: "hub"}} for pattern in ("", "/a", "a/", "a/b/c", "**", "{name}", "(a+)+")),
        {"user_namespaces": {"a-*": "a/b"}},
        {"culler_url": "http://user:secret@gpuwaste"},
        {"culler_notice_hours": 0},
    ],
)
def test_a_bad_setting_is_refused(settings):
    with pytest.raises(ValidationError):
        NotebookSettings(**settings)
