"""Give a Prometheus our rules: first the past that they would have recorded, and then to its own rule manager."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from sandbox.cluster import remote_write
from sandbox.cluster.series import Series, Timeline
from sandbox.loopback import Json
from sandbox.servers import ServerError, local_session

FILE = Path(__file__).parents[1] / "manifests/chart/files/rules.yaml"
BOT_SCRAPE_INTERVAL = "5s"


def shipped() -> list[Json]:
    """Returns the rule groups that the Helm chart ships."""
    return list(yaml.safe_load(FILE.read_text())["groups"])


def ask(url: str, route: str, **parameters: str | float) -> Any:
    """Calls a route of Prometheus's HTTP API, and returns the `data` of its reply."""
    with local_session() as session:
        reply = session.get(f"{url}/api/v1/{route}", params=parameters, timeout=120)
    if not reply.ok:
        raise ServerError(f"Prometheus refused {route} {parameters}: {reply.text.strip()}")
    return reply.json()["data"]


def backfill(url: str, groups: list[Json], end: int, hours: int, step: int) -> None:
    """Writes the samples that the recording rules would have recorded in the `hours` before `end`.

    Call it before `load`, since Prometheus takes no sample that is older than its series' newest.
    """
    timeline = Timeline(end - np.arange(hours * 3600 // step, -1, -1, dtype=np.int64) * step, end)
    start = int(timeline.seconds[0])
    for group in groups:
        for rule in group["rules"]:
            if "record" not in rule:
                continue
            found = ask(url, "query_range", query=rule["expr"], start=start, end=end, step=step)
            series = (_recorded(rule["record"], one, timeline) for one in found["result"])
            remote_write.write(url, series, timeline, set())


def _recorded(name: str, result: Json, timeline: Timeline) -> Series:
    """Returns one result of a range query as a series under the recording rule's name."""
    seconds, readings = np.array(result["values"], dtype=np.float64).T
    present = np.isin(timeline.seconds, seconds)
    values = np.zeros(len(timeline.seconds))
    values[present] = readings
    return Series(name, result["metric"], present, values)


def load(url: str, folder: Path, groups: list[Json], bot_address: str | None = None) -> None:
    """Makes the Prometheus that runs in `folder` evaluate the rules from now on, and scrape the bot."""
    bot = {
        "job_name": "gpuwaste",
        "scrape_interval": BOT_SCRAPE_INTERVAL,
        "static_configs": [{"targets": [bot_address]}],
    }
    config = {"rule_files": ["rules.yml"], "scrape_configs": [bot] if bot_address else []}
    (folder / "rules.yml").write_text(yaml.safe_dump({"groups": groups}))
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    with local_session() as session:
        reply = session.post(f"{url}/-/reload", timeout=60)
    if not reply.ok:
        raise ServerError(f"Prometheus refused the rules: {reply.text.strip()}")
