"""One module an action: its guardrail, sizing, field changes and wording."""

from core.actions.action import Action
from core.actions.cull_idle_notebook import CullIdleNotebook
from core.actions.leave_alone import LeaveAlone
from core.actions.mig_partition_node_pool import MigPartitionNodePool
from core.actions.move_behind_kueue_queue import MoveBehindKueueQueue
from core.actions.release_empty_nodes import ReleaseEmptyNodes
from core.actions.scale_to_zero import ScaleToZero
from core.actions.shrink_gpu_request import ShrinkGpuRequest
from core.actions.time_slice_node_pool import TimeSliceNodePool

# In the order that the rules prefer them. MIG isolates memory, so it comes before time-slicing.
ACTIONS: dict[str, Action] = {
    action.name: action
    for action in (
        CullIdleNotebook(),
        ScaleToZero(),
        ShrinkGpuRequest(),
        MigPartitionNodePool(),
        TimeSliceNodePool(),
        MoveBehindKueueQueue(),
        ReleaseEmptyNodes(),
        LeaveAlone(),
    )
}
