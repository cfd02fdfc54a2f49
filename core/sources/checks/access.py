"""The Kubernetes API: whether it answers, and what this account may list."""

from collections.abc import Iterator

from core.model.base import replace
from core.model.checks import Check, Status, gap, ok
from core.model.words import listing
from core.sources.objects.api_server import ApiServer, ForbiddenError
from core.sources.objects.from_api import OPTIONAL, REQUIRED

ROLE = "In the rules of the account's ClusterRole"
OWNERS = {"apps": ("deployments", "replicasets", "statefulsets", "daemonsets"), "batch": ("jobs", "cronjobs")}
OWNERS_LOST = "Keep annotations on them are invisible, so nothing is proposed for their pods."


def check_access(api: ApiServer) -> Iterator[Check]:
    core = _may_list(api, "", "/api/v1", tuple(path.rpartition("/")[2] for path in REQUIRED), "Nothing can be judged.")
    yield ok(f"{api.address} answers")
    yield core if core.status is Status.OK else replace(core, status=Status.FAILED)
    versions = api.preferred_versions()
    wanted = [(group, resources, OWNERS_LOST) for group, resources in OWNERS.items()]
    wanted += [(group, (resource,), f"{lost[0].upper()}{lost[1:]}.") for resource, (group, lost) in OPTIONAL.items()]
    for group, resources, lost in wanted:
        if group in versions:
            yield _may_list(api, group, f"/apis/{versions[group]}", resources, lost)
        elif not group:
            yield _may_list(api, group, "/api/v1", resources, lost)


def rule(group: str, resources: list[str]) -> str:
    return f'- apiGroups: ["{group}"]\n  resources: [{", ".join(resources)}]\n  verbs: [list]'


def _may_list(api: ApiServer, group: str, root: str, resources: tuple[str, ...], lost: str) -> Check:
    forbidden = []
    for resource in resources:
        try:
            # Any API server has the core resources, while an add-on's may be missing from its group.
            (api.serves if group else api.require)(f"{root}/{resource}")
        except ForbiddenError:
            forbidden.append(resource)
    if forbidden:
        return gap(f"May not list {listing(forbidden, 4)}", lost, ROLE, rule(group, forbidden))
    return ok(f"May list {listing(resources, 4)}")
