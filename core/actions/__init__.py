"""The things that gpuwaste can propose, one module each, with its guardrail, sizes, field changes and wording."""

from importlib import import_module

from core.actions.action import Action

# The modules, in the order that the rules prefer them. The names are stored and are in branch names, so they stay.
NAMES = (
    "cull_idle_notebook",
    "scale_to_zero",
    "shrink_gpu_request",
    "autoscale_service",  # it reaches one team, where sharing reaches a whole pool
    "mig_partition_node_pool",  # it isolates memory, which time-slicing does not
    "time_slice_node_pool",
    "raise_time_slices",
    "move_behind_kueue_queue",
    "release_empty_nodes",
    "leave_alone",
)
ACTIONS: dict[str, Action] = {name: import_module(f"{__name__}.{name}").ACTION for name in NAMES}
