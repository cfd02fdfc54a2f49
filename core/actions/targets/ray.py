"""Takes the GPU workers of a Ray cluster to zero. Its head stays, and so does every group that has no GPU."""

from collections.abc import Iterator

from core.actions.changes import Caution, Change, DeclinedError, Definition, SetField, number_at
from core.model.cluster.kinds import WorkloadKind
from core.model.reasons import Wording
from core.model.trees import Keys, dig, flag_at, list_at, text_at, walk


class RayDecline(Wording):
    NO_GPU_WORKERS = "in {path} no worker group has GPUs, and a cluster cannot do without its head"
    ALREADY_MAY = "{path} already lets Ray's autoscaler remove the GPU workers, so an actor or a job holds them"
    NO_AUTOSCALER = "in {path}, enableInTreeAutoscaling is off, so Ray Serve could never get a worker back"
    SERVE_IS_IN_CODE = (
        "{path} does not say which of Ray Serve's deployments use GPUs, so their replicas are set in code"
    )
    FIXED_REPLICAS = "in {path}, {name} has no autoscaling_config, and Ray Serve takes no fixed count of 0"


class RayCaution(Wording):
    AUTOSCALER_WAKES = "Ray's autoscaler adds a worker again when work asks for a GPU, which waits for it to start."
    STAYS_DOWN = "Nothing brings the workers back but a revert."
    NEXT_CLUSTER = (
        "KubeRay does not pass a group's new minimum on to the running cluster, so the worker stays until that "
        "cluster is replaced, or its RayCluster is patched too."
    )


def stop_workers(source: Definition, kind: WorkloadKind, gpu_resource: str) -> Iterator[Change]:
    groups: list[Keys] = []
    for position, group in enumerate(list_at(source.content, *kind.worker_groups)):
        if any(keys[-1] == gpu_resource and value != "0" for keys, value in walk(group)):
            groups.append((*kind.worker_groups, position))
    if not groups:
        raise DeclinedError(RayDecline.NO_GPU_WORKERS, path=source.path).advising("If nobody needs it, delete it.")
    is_autoscaled = flag_at(source.content, *kind.worker_groups[:-1], "enableInTreeAutoscaling")
    if kind.serve_config and not is_autoscaled:
        error = DeclinedError(RayDecline.NO_AUTOSCALER, path=source.place_of(*kind.worker_groups[:-1]))
        raise error.advising("Switch Ray's autoscaler on, or if nobody needs the service, delete it.")

    changes = list(_lower_serve_minimums(source, kind.serve_config)) if kind.serve_config else []
    for keys in groups:
        if number_at(source, (*keys, "minReplicas"), 0):
            changes.append(SetField(source, (*keys, "minReplicas"), 0))
    if is_autoscaled and not changes:
        error = DeclinedError(RayDecline.ALREADY_MAY, path=source.place_of(*groups[0], "minReplicas"))
        raise error.advising("Find what holds the GPUs with `ray status`, and end it.")
    yield from changes
    for keys in groups:
        if number_at(source, (*keys, "replicas"), 0):
            yield SetField(source, (*keys, "replicas"), 0)
    yield Caution(RayCaution.AUTOSCALER_WAKES if is_autoscaled else RayCaution.STAYS_DOWN)
    if kind.serve_config and any(change.where is source for change in changes):
        yield Caution(RayCaution.NEXT_CLUSTER)


def _lower_serve_minimums(source: Definition, config_keys: Keys) -> Iterator[SetField]:
    """Lets each of Ray Serve's deployments with GPUs go to zero. Any replica of one keeps a worker up."""
    config = source.inside(*config_keys)
    place = source.place_of(*config_keys)
    with_gpus = dict(_gpu_deployments(config.content)) if config else {}
    if config is None or not with_gpus:
        error = DeclinedError(RayDecline.SERVE_IS_IN_CODE, path=place)
        raise error.advising("Give its GPU deployments `min_replicas: 0`, and its worker groups `minReplicas: 0`.")
    for keys, deployment in with_gpus.items():
        if dig(deployment, "autoscaling_config") is None:
            error = DeclinedError(RayDecline.FIXED_REPLICAS, path=place, name=text_at(deployment, "name") or "a model")
            raise error.advising("Replace its `num_replicas` with an `autoscaling_config` that has `min_replicas: 0`.")
        if number_at(config, (*keys, "autoscaling_config", "min_replicas"), 1):
            yield SetField(config, (*keys, "autoscaling_config", "min_replicas"), 0)


def _gpu_deployments(config: object) -> Iterator[tuple[Keys, object]]:
    """Yields the settings of each deployment that has GPUs, with their keys. Every model of Ray's LLM server has."""
    for keys, item in walk(config):
        if keys[-2:-1] == ("deployments",) and _has_gpus(item):
            yield keys, item
        elif keys[-2:-1] == ("llm_configs",) and isinstance(item, dict):
            yield (*keys, "deployment_config"), item.get("deployment_config")


def _has_gpus(deployment: object) -> bool:
    amounts = [text_at(deployment, "ray_actor_options", "num_gpus")]
    amounts += [text_at(bundle, "GPU") for bundle in list_at(deployment, "placement_group_bundles")]
    return any(amount.strip("0.") for amount in amounts)
