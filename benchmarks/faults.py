"""Approve many proposals across two replicas while they, Slack, GitHub and Redis fail, and count what came of it.

Run as `python -m benchmarks.faults [--approvals 200] [--seed 1]`. The seed fixes the order of the clicks and of the
faults, though not the step that a fault lands on.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.stage import PLATFORM, SCRAPE_SECONDS, Stage, staged
from sandbox import demo, servers
from sandbox.cluster import Cluster, Exporter, Namespace, Node, Pod, StateMetrics, quiet
from sandbox.github.local import RATE_LIMITED
from sandbox.loopback import Json
from sandbox.research_files import deployment_manifest
from sandbox.slack.controls import buttons
from sandbox.slack.sockets import DeliveryError

ON_A_CARD = 4
REPLICAS = 2
# So many approvals are under way at once, which keeps the faults landing on work.
AT_ONCE = 8
SECONDS_BETWEEN_FAULTS = 1.5
# With no new pull request for this long, what is missing has been lost.
PATIENCE_SECONDS = 180
WRITES = ("/git/trees", "/git/commits", "/git/refs", "/pulls")


@dataclass(frozen=True)
class Result:
    acknowledged: int
    lost: int
    doubled: dict[str, int]
    refused: int
    faults: Counter[str]
    seconds: float


class Chaos:
    """Deals its faults like a deck of cards, so that a short run has every kind too."""

    def __init__(self, stage: Stage, seed: int) -> None:
        self._stage, self._random, self._due = stage, random.Random(seed), 0.0
        self._deck: list[str] = []
        self._redis_is_down = False
        self.dealt: Counter[str] = Counter()
        slack, github, pick = stage.slack, stage.github, self._random.choice
        self._faults: dict[str, Callable[[], None]] = {
            "replica killed": lambda: stage.kill_replica(self._random.randrange(REPLICAS)),
            "Redis killed": self._kill_redis,
            "Slack sockets dropped": slack.hang_up,
            "Slack 429": lambda: self._fail_slack("ratelimited"),
            "Slack error": lambda: self._fail_slack("internal_error"),
            "Slack answer lost": lambda: self._fail_slack("drop"),
            "GitHub 502": lambda: github.fail("POST", pick(WRITES), 502),
            "GitHub 502 after the write": lambda: github.fail("POST", pick(WRITES[2:]), 502, is_performed=True),
            "GitHub rate limit": lambda: github.fail("POST", pick(WRITES), RATE_LIMITED),
        }

    def step(self, approvals: int) -> None:
        """One deck, and then one fault for each approval so far. More would pile up faster than they are met."""
        if time.monotonic() < self._due:
            return
        self._mend()
        if self.dealt.total() < len(self._faults) + approvals:
            self._deck = self._deck or self._random.sample(list(self._faults), len(self._faults))
            self._faults[name := self._deck.pop()]()
            self.dealt[name] += 1
        self._due = time.monotonic() + self._random.uniform(0, 2 * SECONDS_BETWEEN_FAULTS)

    def _mend(self) -> None:
        """As Kubernetes would. A replica that starts while Redis is down exits."""
        stage = self._stage
        if self._redis_is_down:
            stage.start_redis()
        self._redis_is_down = False
        stage.replicas = [replica for replica in stage.replicas if replica.poll() is None]
        while len(stage.replicas) < REPLICAS:
            stage.start_replica()

    def _kill_redis(self) -> None:
        self._stage.kill_redis()
        self._redis_is_down = True

    def _fail_slack(self, error: str) -> None:
        for method in ("chat.postMessage", "chat.update"):
            self._stage.slack.fail(method, error)


class Crowd:
    """Presses each Approve until that is acknowledged, and then never again, but for an impatient second click."""

    def __init__(self, stage: Stage, teams: list[str], seed: int) -> None:
        self._slack, self._random = stage.slack, random.Random(seed)
        self._waiting = [(team, n) for team in teams for n in range(ON_A_CARD)]
        self._random.shuffle(self._waiting)
        self._screens: dict[str, Json] = {}
        self.acknowledged = self.refused = 0

    def step(self) -> None:
        team, n = self._waiting[-1] if self._waiting else ("", 0)
        if not (team and (cards := self._slack.messages(team))):
            return
        card = self._screens.setdefault(team, cards[0])
        button = [one for one in buttons(card) if one["action_id"] == "approve"][n]
        if any([self._press(card, button) for _ in range(self._random.choice((1, 1, 2)))]):  # noqa: C419 (all are made)
            self._waiting.pop()
            self.acknowledged += 1

    def _press(self, card: Json, button: Json) -> bool:
        seen = len(self._slack.ephemerals)
        try:
            self._slack.press(card, button)
            is_taken = not any("try again" in message["text"] for message in self._slack.ephemerals[seen:])
        except DeliveryError:
            is_taken = False
        self.refused += not is_taken
        return is_taken


def _cluster(teams: list[str]) -> Cluster:
    pods = [
        Pod(team, f"{app}-5d9c7b6f4-x7k2p", [quiet()], team, [("ReplicaSet", f"{app}-5d9c7b6f4"), ("Deployment", app)])
        for team in teams
        for app in (f"app{n}" for n in range(ON_A_CARD))
    ]
    nodes, namespaces = [Node(team, team, ON_A_CARD) for team in teams], [Namespace(t, t, t) for t in teams]
    exporter = Exporter(signals=("util", "engine", "used", "free"))
    return Cluster(nodes, pods, namespaces, exporter, StateMetrics(allowlist=True), hours=80, interval=240)


def run(approvals: int, seed: int) -> Result:
    teams = [f"team{n}" for n in range(approvals // ON_A_CARD)]
    cluster = _cluster(teams)
    files = {
        f"{pod.namespace}/{app}.yaml": deployment_manifest(pod.namespace, app, "Serves.", 1, pod.namespace, {})
        for pod in cluster.pods
        for _, app in pod.owners[1:]
    }
    with servers.prometheus() as url, staged([f"--prometheus={url}", "--kubeconfig=none"], teams, files) as stage:
        cluster.load(url)
        stage.settings = {"GPUWASTE_MAX_OPEN_PULLS": str(approvals + 1), "GPUWASTE_KEEP_ANNOTATION_EXPORTED": "true"}
        with demo.repeating(lambda: cluster.scrape(url), SCRAPE_SECONDS):
            return _play(stage, teams, seed)


def _play(stage: Stage, teams: list[str], seed: int) -> Result:
    chaos, crowd, total = Chaos(stage, seed), Crowd(stage, teams, seed), len(teams) * ON_A_CARD
    start = progressed = time.monotonic()
    linked = 0
    while linked < total and time.monotonic() - progressed < PATIENCE_SECONDS:
        chaos.step(crowd.acknowledged)
        if crowd.acknowledged - linked < AT_ONCE:
            crowd.step()
        if (now := sum(json.dumps(stage.slack.messages(team)).count("/pull/") for team in teams)) > linked:
            linked, progressed = now, time.monotonic()
        time.sleep(0.1)
    seconds = time.monotonic() - start
    if linked < total:
        print(stage.log[-5000:], file=sys.stderr)
    return Result(
        crowd.acknowledged, crowd.acknowledged - linked, _doubled(stage, teams), crowd.refused, chaos.dealt, seconds
    )


def _doubled(stage: Stage, teams: list[str]) -> dict[str, int]:
    stage.kill_redis()  # whether or not it is up just now
    stage.start_redis()
    command = [str(demo.GPUWASTE), "decisions", "--format=json"]
    trail = json.loads(subprocess.check_output(command, env=demo.environment() | stage.secrets))["decisions"]
    github = stage.github
    seen = {
        "pull requests": [github.diff(pull["number"]) for pull in github.pulls],
        "commits": [branch for branch in github.branches for _ in github.commits(branch)[1:]],
        "cards": [*(team for team in teams for _ in stage.slack.messages(team))],
        "entries in the trail": [f"{entry['what']} {entry['workloads']}" for entry in trail],
    }
    strays = {"messages to the platform": len(stage.slack.messages(PLATFORM))}
    return {what: len(all_) - len(set(all_)) for what, all_ in seen.items()} | strays


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--approvals", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    result = run(args.approvals, args.seed)
    print(f"{result.acknowledged} approvals acknowledged in {result.seconds:.0f} s, and {result.lost} lost.")
    print(f"{result.refused} more clicks went unacknowledged, or were told to try again.")
    for title, counts in (("Doubled", result.doubled), ("Faults", result.faults)):
        print(f"{title}: {', '.join(f'{n} {what}' for what, n in sorted(counts.items()))}.")
    sys.exit(bool(result.lost or any(result.doubled.values()) or result.acknowledged < args.approvals))


if __name__ == "__main__":
    main()
