"""Time from a click to its acknowledgement, while the same replica scans with an empty cache.

Run as `python -m benchmarks.clicks [--gpus 1000]`.
"""

import argparse
import statistics
import sys
import time

from benchmarks import fleet
from benchmarks.stage import PLATFORM, staged
from sandbox import servers
from sandbox.apiserver import kube_apiserver

SECONDS_BETWEEN_CLICKS = 0.05
KEEP = {"type": "button", "action_id": "keep", "block_id": "b", "value": "workload:gone"}


def during_a_scan(flags: list[str]) -> list[float]:
    """Starts a replica, clicks until its first scan ends, and returns the milliseconds that each click waited."""
    with staged(flags, [], {"a.yaml": ""}) as stage:
        stage.start_replica()
        stage.wait_for(lambda: stage.slack.connected)
        stage.slack.command("help", PLATFORM)
        message = stage.slack.ephemerals[0]
        waits = []
        while "event=scanned" not in stage.log:
            if "gave up" in stage.log:
                sys.exit(stage.log)
            start = time.perf_counter()
            stage.slack.press(message, KEEP)
            waits.append(1000 * (time.perf_counter() - start))
            time.sleep(SECONDS_BETWEEN_CLICKS)
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.clicks", description=__doc__)
    parser.add_argument("--gpus", type=int, default=1000)
    parser.add_argument("--scans", type=int, default=5)
    args = parser.parse_args()
    with servers.prometheus() as url, kube_apiserver() as api:
        for number in range(args.gpus // fleet.TEAM_GPUS):
            fleet.team(number, fleet.TEAM_GPUS, 300).load(url, api)
        flags = [f"--prometheus={url}", f"--kubeconfig={api.kubeconfig}"]
        waits = []
        for _ in range(args.scans):
            waits += during_a_scan(flags)
    median = statistics.median(waits)
    p99 = statistics.quantiles(waits, n=100, method="inclusive")[-1]
    print(f"{len(waits)} clicks: median {median:.0f} ms, 99th percentile {p99:.0f} ms, slowest {max(waits):.0f} ms")


if __name__ == "__main__":
    main()
