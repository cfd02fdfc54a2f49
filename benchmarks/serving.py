"""Time and memory of `plan` on many model servers that are each sized for their peak.

Run as `python -m benchmarks.serving [--services 200]`, after `make test` has fetched the servers.
"""

import argparse
import sys
import time

from benchmarks.scale import run
from sandbox import servers
from sandbox.apiserver import kube_apiserver
from sandbox.cluster import Cluster, Exporter, Node, busy
from sandbox.cluster.model_server import daily_traffic
from sandbox.research import Service

HISTORY_HOURS = 15 * 24
SCRAPE_SECONDS = 120


def service(number: int) -> Service:
    """Returns a service of four or eight replicas, on a node of its own."""
    name = f"team-{number}"
    traffic = daily_traffic(low=1 + number % 5, high=18 + number % 10)
    return Service(name, "chat", "Serves.", "inference", [name] * (4 + number % 2 * 4), busy(0.95), requests=traffic)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--services", type=int, default=200)
    count = parser.parse_args().services
    end = int(time.time())
    with servers.prometheus() as url, kube_apiserver() as api, servers.scratch_folder("checkout") as checkout:
        for number in range(count):
            one = service(number)
            (checkout / one.team).mkdir()
            (checkout / one.team / "chat.yaml").write_text(one.manifest())
            node = Node(one.team, one.pool, len(one.nodes), "H100")
            exporter = Exporter(("util", "used", "free"))
            cluster = Cluster([node], one.pods(), exporter=exporter, hours=HISTORY_HOURS, interval=SCRAPE_SECONDS)
            cluster.keda = number == 0  # KEDA is installed once
            cluster.load(url, api, end)
        flags = [f"--prometheus={url}", f"--kubeconfig={api.kubeconfig}", f"--checkout={checkout}"]
        planned = run(["plan", "--write", *flags], end, GPUWASTE_KEDA_PROMETHEUS="http://prometheus.monitoring:9090")
        edited = list(checkout.glob("*/chat-autoscaler.yaml"))
    if len(edited) != count:
        sys.exit(f"Only {len(edited)} of {count} services got an autoscaler, so the speed means nothing.")
    print(f"{count} services with 15 days of history: {planned.seconds:.1f} s, {planned.mib:.0f} MiB")


if __name__ == "__main__":
    main()
