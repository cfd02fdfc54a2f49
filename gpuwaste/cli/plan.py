"""gpuwaste plan"""

from datetime import UTC, datetime

from core.model.errors import GpuWasteError
from core.repos.local import LocalCheckout
from core.service.proposals.plan import plan
from gpuwaste import wiring
from gpuwaste.output.plan import print_outcome, print_plan
from gpuwaste.output.progress import progress_bar
from gpuwaste.settings import Secrets, Settings


def run(settings: Settings) -> None:
    if not settings.checkout:
        raise GpuWasteError("No checkout is set. Pass --checkout DIR, the folder that holds the cluster's manifests.")
    secrets, checkout = Secrets(), LocalCheckout(settings.checkout.expanduser())
    files, decide = checkout.read(), wiring.decider(settings, secrets)
    with progress_bar() as progress:
        scan_result = decide(wiring.scanner(settings, secrets).scan(settings.at or datetime.now(UTC), progress), ())
        progress("Finding the sources", 0, 1)
        made = plan(scan_result, files, wiring.planner(settings), settings)
    if settings.write:
        checkout.write(made.changes)
    print_plan(made)
    print_outcome(made, scan_result, settings.write)
