"""Times the fresh check that Approve makes, for `benchmarks.scale`. GitHub's part of an approval is not in it."""

import statistics
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from core.decision.remedies import group_into_remedies, remedy_again
from core.service.scan.recheck import scan_what_it_reaches
from gpuwaste.settings import Settings
from gpuwaste.wiring import App

TRIES = 5


class HubApproval:
    """The approval of one hub's culler. Make it while the fleet is small, since that takes a whole scan."""

    def __init__(self, prometheus: str, kubeconfig: Path, end: int) -> None:
        self._at = datetime.fromtimestamp(end, UTC)
        self._scanner = App(Settings.model_validate({"prometheus": prometheus, "kubeconfig": kubeconfig})).scanner
        scan_result = self._scanner.scan(self._at)
        remedies = group_into_remedies(scan_result.findings, scan_result)
        self._remedy = next(remedy for remedy in remedies if remedy.action == "cull_idle_notebook")

    def median_seconds(self) -> float:
        """Times the check. Exits if that does not confirm the remedy."""
        seconds = []
        for _ in range(TRIES):
            start = time.perf_counter()
            again = remedy_again(self._remedy, scan_what_it_reaches(self._scanner, self._remedy, self._at), ())
            seconds.append(time.perf_counter() - start)
            if again != self._remedy:
                sys.exit("Approve's check disagrees with the scan, so its speed means nothing.")
        return statistics.median(seconds)
