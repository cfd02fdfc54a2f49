"""Time for a real `gpuwaste serve` to answer GET /predict, over a new connection each time, with a full history.

Run as `python -m benchmarks.predict`. It lasts over a minute, so that the history is read and learnt again meanwhile.
"""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection

from benchmarks.queue_simulation import keep_jobs, simulated
from benchmarks.stage import SCRAPE_SECONDS, staged
from core.model.base import replace
from gpuwaste.settings import Secrets, Settings
from gpuwaste.wiring import App
from sandbox import demo, research, servers

JOBS = 20_000
SECONDS = 130
PAUSE_SECONDS = 0.05


def main() -> None:
    address = f"127.0.0.1:{servers.free_port()}"
    cluster = research.cluster()
    jobs = simulated(JOBS, 6, gpus=20, sizes=(1, 1, 2, 4), pool=research.NOTEBOOK_POOL, gpu_type="A100 80GB")
    shift = time.time() - 8 * 86400 - max(job.ended or 0 for job in jobs)
    times = ("submitted", "started", "ended")
    jobs = [replace(job, **{key: getattr(job, key) + shift for key in times}) for job in jobs]

    def ask(gpus: float = 1) -> str:
        """Asks for a prediction, and returns the basis of the answer, or "" if the connection fails."""
        with suppress(ConnectionError), closing(HTTPConnection(address)) as connection:
            connection.request("GET", f"/predict?gpu_type=a100&gpu_count={gpus}")
            return str(json.load(connection.getresponse()).get("basis"))
        return ""

    def timed(size: Callable[[], float], seconds: float) -> str:
        """Asks for predictions for so many seconds, and returns a summary of how long the answers took."""
        waits = []
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            start = time.perf_counter()
            if ask(size()) != "model":
                sys.exit("The model did not answer, so the speed means nothing.")
            waits.append(1000 * (time.perf_counter() - start))
            time.sleep(PAUSE_SECONDS)
        median = statistics.median(waits)
        p95 = statistics.quantiles(waits, n=20)[-1]
        return f"median {median:.1f} ms, 95th percentile {p95:.1f} ms, slowest {max(waits):.0f} ms, of {len(waits):,}"

    with servers.prometheus() as url:
        cluster.load(url)
        flags = [f"--prometheus={url}", "--kubeconfig=none", f"--listen={address}"]
        with demo.repeating(lambda: cluster.scrape(url), SCRAPE_SECONDS), staged(flags, [], {"a.yaml": ""}) as stage:
            secrets = Secrets.model_validate({"redis_url": stage.secrets["REDIS_URL"]})
            keep_jobs(App(Settings(), secrets).ledger, jobs)
            stage.start_replica()
            stage.wait_for(lambda: ask() == "model")
            print(f"One to eight GPUs: {timed(lambda: random.randint(1, 8), SECONDS)}")
            print(f"A size never asked before: {timed(lambda: random.uniform(1, 8), SECONDS / 8)}")


if __name__ == "__main__":
    main()
