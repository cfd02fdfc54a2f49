"""Time and memory of `scan` or `showback` as the fleet grows, with no cache and then an hour later with one.

Approve's own check is timed beside them.

Run as `python -m benchmarks.scale [--gpus 1000 10000]`, after `make test` has fetched the servers.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

from benchmarks import fleet
from benchmarks.approve import HubApproval
from sandbox import demo, servers
from sandbox.apiserver import kube_apiserver

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURE = (
    "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


@dataclass(frozen=True)
class Run:
    """One run of the command: how long it took, its peak memory, and what it printed."""

    seconds: float
    mib: float
    printed: str

    @property
    def output(self) -> Any:
        return json.loads(self.printed)


def run(arguments: list[str], at: int, **environment: str) -> Run:
    """Runs gpuwaste as of the time `at`, and returns its measurements. Exits if the command fails."""
    command = [sys.executable, "-S", "-c", MEASURE, str(demo.GPUWASTE), *arguments, f"--at={at}"]
    start = time.perf_counter()
    done = subprocess.run(command, env=demo.environment() | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Run(time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024, done.stdout)


def measure(arguments: list[str], end: int, teams: int) -> str:
    """Returns the table cells for a run with no cache and a run with one. Exits if either answer is wrong."""
    first = run(arguments, end)
    with servers.redis() as redis:
        run(arguments, end - 3600, REDIS_URL=redis)
        later = run(arguments, end, REDIS_URL=redis)
    if arguments[0] == "scan":
        is_right = sum(f["kind"] == "idle" for f in first.output["findings"]) == teams * fleet.IDLE_NOTEBOOKS
    else:
        is_right = first.output["available_gpu_hours"] == teams * fleet.TEAM_GPUS * 168
    if not is_right:
        sys.exit(f"{first.output['headline']} is wrong for {teams} teams, so its speed means nothing.")
    if later.output != first.output:
        sys.exit("The cached answer disagrees with the fresh one.")
    return f"{first.seconds:.1f} s | {later.seconds:.1f} s | {max(first.mib, later.mib):.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--gpus", type=int, nargs="+", default=[1000, 10_000], help="the sizes to measure")
    parser.add_argument("--command", choices=["scan", "showback"], default="scan")
    parser.add_argument("--churn", type=int, default=10, help="short-lived pods a week for each GPU")
    parser.add_argument("--interval", type=int, default=300, help="seconds between samples")
    parser.add_argument("--hold", action="store_true", help="then print the scan's flags and wait, for profiling")
    args = parser.parse_args()
    end = int(time.time())
    teams = 0
    ended = 0
    approval = None
    # Each row is printed as it is measured, since the largest takes many minutes.
    print("| GPUs | Ended pods | First run | An hour later | Peak memory | Approve |\n|--:|--:|--:|--:|--:|--:|")
    with servers.prometheus() as url, kube_apiserver() as api:
        flags = [f"--prometheus={url}", f"--kubeconfig={api.kubeconfig}"]
        for gpus in sorted(args.gpus):
            while teams < gpus // fleet.TEAM_GPUS:
                team = fleet.team(teams, args.churn * fleet.TEAM_GPUS, args.interval)
                team.load(url, api, end)
                teams += 1
                ended += sum(pod.ended is not None for pod in team.pods)
                approval = approval or HubApproval(url, api.kubeconfig, end)
            if not approval:
                parser.error(f"give --gpus of {fleet.TEAM_GPUS} or more")
            figures = measure([args.command, *flags, "--format=json"], end, teams)
            figures += f" | {approval.median_seconds():.2f} s"
            print(f"| {teams * fleet.TEAM_GPUS:,} | {ended:,} | {figures} |", flush=True)
        if args.hold:
            print(*flags, f"--at={end}", flush=True)
            input("Press Enter to stop the servers.")


if __name__ == "__main__":
    main()
