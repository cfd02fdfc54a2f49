"""Approve many proposals across two replicas while they, Slack, GitHub and Redis fail, and count what came of it.

Run as `python -m benchmarks.faults [--approvals 200] [--seed 1]`. The seed fixes the order of the clicks and of the
faults, though not the step that a fault lands on.

Most of a run is spent waiting for leases to lapse, so a long one is split among several installations that run at once.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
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
APPROVALS_AN_INSTALLATION = 100
INSTALLATIONS_AT_ONCE = 5
SECONDS_BETWEEN_FAULTS = 1.5
# With no new pull request for this long, what is missing has been lost.
PATIENCE_SECONDS = 180
WRITES = ("/git/trees", "/git/commits", "/git/refs", "/pulls")


@dataclass(frozen=True)
class Result:
    """The counts from one run: approvals acknowledged and lost, things done twice, clicks refused, and faults dealt."""

    acknowledged: int
    lost: int
    doubled: dict[str, int]
    refused: int
    faults: Counter[str]
    seconds: float


class Chaos:
    """A source of faults. It draws them from a shuffled deck, so that even a short run has every kind."""

    def __init__(self, stage: Stage, seed: int) -> None:
        self._stage = stage
        self._random = random.Random(seed)
        self._due = 0.0
        self._deck: list[str] = []
        self._redis_is_down = False
        self.dealt: Counter[str] = Counter()
        slack = stage.slack
        github = stage.github
        pick = self._random.choice
        self._faults: dict[str, Callable[[], None]] = {
            "replica killed": lambda: stage.kill_replica(self._random.randrange(REPLICAS)),
            "Redis killed": self._kill_redis,
            "Redis failed over": stage.fail_redis_over,
            "Slack sockets dropped": slack.hang_up,
            "Slack 429": lambda: self._fail_slack("ratelimited"),
            "Slack error": lambda: self._fail_slack("internal_error"),
            "Slack answer lost": lambda: self._fail_slack("drop"),
            "GitHub 502": lambda: github.fail("POST", pick(WRITES), 502),
            "GitHub 502 after the write": lambda: github.fail("POST", pick(WRITES[2:]), 502, is_performed=True),
            "GitHub rate limit": lambda: github.fail("POST", pick(WRITES), RATE_LIMITED),
        }

    def step(self, approvals: int) -> None:
        """Mends the last fault and causes the next, if one is due.

        It deals one whole deck, and then one fault for each approval so far. More would pile up faster than the bot
        meets them.
        """
        if time.monotonic() < self._due:
            return
        self._mend()
        if self.dealt.total() < len(self._faults) + approvals:
            self._deck = self._deck or self._random.sample(list(self._faults), len(self._faults))
            name = self._deck.pop()
            self._faults[name]()
            self.dealt[name] += 1
        self._due = time.monotonic() + self._random.uniform(0, 2 * SECONDS_BETWEEN_FAULTS)

    def _mend(self) -> None:
        """Restarts Redis and any dead replica, as Kubernetes would.

        Redis comes first, since a replica that starts while Redis is down exits.
        """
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
    """The people who approve the proposals.

    They press each Approve until that is acknowledged, and then never again, but for an impatient second click.
    """

    def __init__(self, stage: Stage, teams: list[str], seed: int) -> None:
        self._slack = stage.slack
        self._random = random.Random(seed)
        self._waiting = [(team, n) for team in teams for n in range(ON_A_CARD)]
        self._random.shuffle(self._waiting)
        self._screens: dict[str, Json] = {}
        self.acknowledged = 0
        self.refused = 0

    def step(self) -> None:
        """Presses the next Approve, once or twice, if its card has been posted."""
        if not self._waiting:
            return
        team, n = self._waiting[-1]
        cards = self._slack.messages(team)
        if not cards:
            return
        card = self._screens.setdefault(team, cards[0])
        button = [one for one in buttons(card) if one["action_id"] == "approve"][n]
        clicks = self._random.choice((1, 1, 2))
        taken = [self._press(card, button) for _ in range(clicks)]
        if any(taken):
            self._waiting.pop()
            self.acknowledged += 1

    def _press(self, card: Json, button: Json) -> bool:
        """Presses the button, and returns whether the bot acknowledged it without asking to try again."""
        seen = len(self._slack.ephemerals)
        try:
            self._slack.press(card, button)
            is_taken = not any("try again" in message["text"] for message in self._slack.ephemerals[seen:])
        except DeliveryError:
            is_taken = False
        if not is_taken:
            self.refused += 1
        return is_taken


def _cluster(teams: list[str]) -> Cluster:
    """Returns a cluster in which each team has ON_A_CARD idle Deployments."""
    pods = []
    for team in teams:
        for n in range(ON_A_CARD):
            app = f"app{n}"
            owners = [("ReplicaSet", f"{app}-5d9c7b6f4"), ("Deployment", app)]
            pods.append(Pod(team, f"{app}-5d9c7b6f4-x7k2p", [quiet()], team, owners))
    nodes = [Node(team, team, ON_A_CARD) for team in teams]
    namespaces = [Namespace(team, team, team) for team in teams]
    exporter = Exporter(signals=("util", "engine", "used", "free"))
    return Cluster(nodes, pods, namespaces, exporter, StateMetrics(allowlist=True), hours=80, interval=240)


def run(approvals: int, seed: int) -> Result:
    """Approves so many proposals while things fail, and returns what came of it."""
    teams = [f"team{n}" for n in range(approvals // ON_A_CARD)]
    cluster = _cluster(teams)
    files = {}
    for pod in cluster.pods:
        _, app = pod.owners[-1]
        files[f"{pod.namespace}/{app}.yaml"] = deployment_manifest(pod.namespace, app, "Serves.", 1, pod.namespace, {})
    with servers.prometheus() as url, staged([f"--prometheus={url}", "--kubeconfig=none"], teams, files) as stage:
        cluster.load(url)
        stage.settings = {"GPUWASTE_MAX_OPEN_PULLS": str(approvals + 1), "GPUWASTE_KEEP_ANNOTATION_EXPORTED": "true"}
        with demo.repeating(lambda: cluster.scrape(url), SCRAPE_SECONDS):
            return _play(stage, teams, seed)


def run_in_parts(approvals: int, seed: int, part: int, at_once: int) -> Result:
    """Approves so many proposals in installations of up to `part` each, and adds up what came of it."""
    sizes = [min(part, approvals - first) for first in range(0, approvals, part)]
    start = time.monotonic()
    with ProcessPoolExecutor(at_once) as pool:
        results = list(pool.map(run, sizes, range(seed, seed + len(sizes))))
    return Result(
        acknowledged=sum(result.acknowledged for result in results),
        lost=sum(result.lost for result in results),
        doubled={what: sum(result.doubled[what] for result in results) for what in results[0].doubled},
        refused=sum(result.refused for result in results),
        faults=sum((result.faults for result in results), Counter()),
        seconds=time.monotonic() - start,
    )


def _play(stage: Stage, teams: list[str], seed: int) -> Result:
    """Deals faults and clicks until the cards link to every pull request, or progress stops for PATIENCE_SECONDS."""
    chaos = Chaos(stage, seed)
    crowd = Crowd(stage, teams, seed)
    total = len(teams) * ON_A_CARD
    start = progressed = time.monotonic()
    linked = 0
    while linked < total and time.monotonic() - progressed < PATIENCE_SECONDS:
        chaos.step(crowd.acknowledged)
        if crowd.acknowledged - linked < AT_ONCE:
            crowd.step()
        links = sum(json.dumps(stage.slack.messages(team)).count("/pull/") for team in teams)
        if links > linked:
            linked = links
            progressed = time.monotonic()
        time.sleep(0.1)
    seconds = time.monotonic() - start
    if linked < total:
        print(stage.log[-5000:], file=sys.stderr)
    return Result(
        crowd.acknowledged, crowd.acknowledged - linked, _doubled(stage, teams), crowd.refused, chaos.dealt, seconds
    )


def _doubled(stage: Stage, teams: list[str]) -> dict[str, int]:
    """Returns how many of each thing were made more than once, and how many messages strayed to the platform."""
    stage.kill_redis()  # whether or not it is up just now
    stage.start_redis()
    command = [str(demo.GPUWASTE), "decisions", "--format=json"]
    trail = json.loads(subprocess.check_output(command, env=demo.environment() | stage.secrets))["decisions"]
    github = stage.github
    branch_of_each_commit = []
    for branch in github.branches:
        branch_of_each_commit += [branch] * len(github.commits(branch)[1:])
    team_of_each_card = []
    for team in teams:
        team_of_each_card += [team] * len(stage.slack.messages(team))
    seen = {
        "pull requests": [github.diff(pull["number"]) for pull in github.pulls],
        "commits": branch_of_each_commit,
        "cards": team_of_each_card,
        "entries in the trail": [f"{entry['what']} {entry['workloads']}" for entry in trail],
    }
    strays = {"messages to the platform": len(stage.slack.messages(PLATFORM))}
    return {what: len(items) - len(set(items)) for what, items in seen.items()} | strays


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--approvals", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--part", type=int, default=APPROVALS_AN_INSTALLATION, help="approvals in one installation")
    parser.add_argument("--at-once", type=int, default=INSTALLATIONS_AT_ONCE, help="installations that run together")
    args = parser.parse_args()
    if min(args.approvals, args.part, args.at_once) < 1 or args.approvals % ON_A_CARD or args.part % ON_A_CARD:
        parser.error(f"give numbers above 0, and for --approvals and --part multiples of {ON_A_CARD}")
    result = run_in_parts(args.approvals, args.seed, args.part, args.at_once)
    print(f"{result.acknowledged} approvals acknowledged in {result.seconds:.0f} s, and {result.lost} lost.")
    print(f"{result.refused} more clicks went unacknowledged, or were told to try again.")
    for title, counts in (("Doubled", result.doubled), ("Faults", result.faults)):
        print(f"{title}: {', '.join(f'{n} {what}' for what, n in sorted(counts.items()))}.")
    sys.exit(bool(result.lost or any(result.doubled.values()) or result.acknowledged < args.approvals))


if __name__ == "__main__":
    main()
