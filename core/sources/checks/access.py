"""Checks for `doctor` that the Kubernetes API answers, and what this account may list there."""

from collections.abc import Iterator

from core.model.base import replace
from core.model.checks import Check, Status, gap, ok
from core.model.words import listing, upper_first
from core.sources.checks import IN_ROLE
from core.sources.objects.api_server import ApiServer, ForbiddenError
from core.sources.objects.from_api import OPTIONAL_RESOURCES, REQUIRED_RESOURCES

# The usual owners of GPU pods, by API group.
OWNER_RESOURCES = {"apps": ("deployments", "replicasets", "statefulsets", "daemonsets"), "batch": ("jobs", "cronjobs")}
OWNERS_LOST = "Keep annotations on them are invisible, so nothing is proposed for their pods."


def check_access(api: ApiServer) -> Iterator[Check]:
    """Yields a check for the resources that a scan needs, and one for each installed add-on that it can use."""
    required = _may_list(api, "", "/api/v1", REQUIRED_RESOURCES, "Nothing can be judged.")
    yield ok(f"{api.address} answers")
    yield required if required.status is Status.OK else replace(required, status=Status.FAILED)

    wanted: list[tuple[str, tuple[str, ...], str]] = []
    for group, resources in OWNER_RESOURCES.items():
        wanted.append((group, resources, OWNERS_LOST))
    for resource, optional in OPTIONAL_RESOURCES.items():
        wanted.append((optional.group, (resource,), f"{upper_first(optional.loss)}."))

    roots = {"": "/api/v1"} | {group: f"/apis/{version}" for group, version in api.preferred_versions().items()}
    for group, wanted_resources, lost in wanted:
        if group in roots:
            yield _may_list(api, group, roots[group], wanted_resources, lost)


def role_rule(group: str, resources: list[str]) -> str:
    """Returns the YAML of an RBAC rule that allows listing some resources."""
    return f'- apiGroups: ["{group}"]\n  resources: [{", ".join(resources)}]\n  verbs: [list]'


def _may_list(api: ApiServer, group: str, root: str, resources: tuple[str, ...], lost: str) -> Check:
    forbidden = []
    for resource in resources:
        try:
            if group:
                api.serves(f"{root}/{resource}")  # an add-on's resource may be missing from its group
            else:
                api.require(f"{root}/{resource}")
        except ForbiddenError:
            forbidden.append(resource)
    if forbidden:
        return gap(f"May not list {listing(forbidden, 4)}", lost, IN_ROLE, role_rule(group, forbidden))
    return ok(f"May list {listing(resources, 4)}")
