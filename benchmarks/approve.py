"""How long Approve's fresh check takes as the fleet grows.

Run as `python -m benchmarks.approve [--gpus 1000 10000]`, after `make test` has fetched the servers.
"""

import argparse
import statistics
import sys
import time
from datetime import UTC, datetime

from benchmarks import fleet
from core.decision.remedies import group_into_remedies, remedy_again
from core.model.remedies.proposals import Remedy
from core.service.scan.recheck import scan_what_it_reaches
from core.service.scan.scanner import Scanner
from gpuwaste.settings import Settings
from gpuwaste.wiring import App
from sandbox import servers
from sandbox.apiserver import kube_apiserver

TRIES = 5


def median_seconds(scanner: Scanner, remedy: Remedy, at: datetime) -> float:
    """Times the check of one remedy. Exits if that does not confirm it."""
    seconds = []
    for _ in range(TRIES):
        start = time.perf_counter()
        again = remedy_again(remedy, scan_what_it_reaches(scanner, remedy, at), ())
        seconds.append(time.perf_counter() - start)
        if again != remedy:
            sys.exit(f"The check of {remedy.target.label} disagrees with the scan, so its speed means nothing.")
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.approve", description=__doc__)
    parser.add_argument("--gpus", type=int, nargs="+", default=[1000, 10_000], help="the sizes to measure")
    parser.add_argument("--churn", type=int, default=10, help="short-lived pods a week for each GPU")
    args = parser.parse_args()
    end = int(time.time())
    at = datetime.fromtimestamp(end, UTC)
    with servers.prometheus() as url, kube_apiserver() as api:
        fleet.team(0, args.churn * fleet.TEAM_GPUS, interval=300).load(url, api, end)
        scanner = App(Settings.model_validate({"prometheus": url, "kubeconfig": api.kubeconfig})).scanner
        scan_result = scanner.scan(at)
        remedies = group_into_remedies(scan_result.findings, scan_result)
        hub = next(remedy for remedy in remedies if remedy.action == "cull_idle_notebook")

        teams = 1
        for gpus in sorted(args.gpus):
            while teams < gpus // fleet.TEAM_GPUS:
                fleet.team(teams, args.churn * fleet.TEAM_GPUS, interval=300).load(url, api, end)
                teams += 1
            print(f"{teams * fleet.TEAM_GPUS:,} GPUs: {median_seconds(scanner, hub, at):.2f} s", flush=True)


if __name__ == "__main__":
    main()
