"""Let a pool's small workloads take turns on its cards."""

from collections.abc import Sequence

from core.actions.sharing import SHARERS, SharePool
from core.model.findings import Finding, Subject, Survey
from core.model.proposals import Advice


class TimeSliceNodePool(SharePool):
    name = "time_slice_node_pool"

    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice:
        return Advice(
            title=f"Time-slice {target.name}, {SHARERS} pods to a card",
            how=f"Give the GPU operator a time-slicing config with `replicas: {SHARERS}`, "
            "and select it for this pool alone with the node label `nvidia.com/device-plugin.config`.",
            risks=("Pods on one card share its memory with no isolation. A new pool label may replace the nodes.",),
            sizes={"replicas": SHARERS},
        )
