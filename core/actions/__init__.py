"""One module an action: its guardrail, sizing, field changes and wording."""

from importlib import import_module

from core.actions.action import Action

# Each is a module here, in the order that the rules prefer them. They are stored, and are part of branch names.
NAMES = (
    "cull_idle_notebook",
    "scale_to_zero",
    "shrink_gpu_request",
    "mig_partition_node_pool",  # it isolates memory, which time-slicing does not
    "time_slice_node_pool",
    "move_behind_kueue_queue",
    "release_empty_nodes",
    "leave_alone",
)
ACTIONS: dict[str, Action] = {name: import_module(f"{__name__}.{name}").ACTION for name in NAMES}
