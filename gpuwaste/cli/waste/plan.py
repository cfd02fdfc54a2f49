"""`gpuwaste plan`: shows the edits as a diff, or makes them in a local checkout."""

from core.model.errors import GpuWasteError
from core.repos.local import LocalCheckout
from core.service.proposals.plan import plan_checkout, read_checkout
from gpuwaste.output.progress import progress_bar
from gpuwaste.output.waste.plan import print_outcome, print_plan
from gpuwaste.wiring import App


def run(app: App) -> None:
    settings = app.settings
    if not settings.checkout:
        raise GpuWasteError("No checkout is set. Pass --checkout DIR, the folder that holds the cluster's manifests.")
    checkout = LocalCheckout(settings.checkout.expanduser())
    repository = read_checkout(checkout)
    decide = app.decide  # first, so that a missing key is reported before the scan
    holds = app.holds_if_readable()
    with progress_bar() as progress:
        scan_result = decide(app.scanner.scan(app.at, progress), holds)
        progress("Finding the sources", 0, 1)
        plan = plan_checkout(scan_result, repository, app.planner, holds)
    if settings.write:
        checkout.write(plan.changes)
    print_plan(plan)
    print_outcome(plan, scan_result, holds, settings.write)
