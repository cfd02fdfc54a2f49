"""The demo's simulated research cluster: 52 GPUs, a week of their use, and its GitOps repository.

pool              GPUs  held by
a100-notebooks      20  19 idle notebooks, and one at work. They have crowded out a stream of short jobs
h100-training       16  two training jobs, one on a hot GPU; a hung one; and a miner
l4-embeddings        7  seven small embedding services
h100-inference       4  a chat model, sized for its daily peak
a100-serving         3  a forgotten service, and a standby that its team keeps on purpose
a100-experiments     2  nobody
"""

import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sandbox.cluster import (
    Activity,
    Cluster,
    Exporter,
    Namespace,
    Node,
    Pod,
    StateMetrics,
    between,
    busy,
    faulty,
    notebook,
    quiet,
    until,
)
from sandbox.cluster.activity import Floats, spinning
from sandbox.cluster.model_server import daily_traffic
from sandbox.research_files import (
    FLUX,
    FLUX_FOLDER,
    HUB_RELEASE,
    HUB_VALUES,
    INDEXER_AUTOSCALER,
    OPERATOR,
    deployment_manifest,
    job_manifest,
    pool_manifest,
)

PLATFORM_CHANNEL = "gpu-platform"
TEAMS = ["vision", "language", "speech", "search", "safety"]
SECURITY_CHANNEL = "gpu-security"
CHANNELS = [PLATFORM_CHANNEL, *(f"team-{team}" for team in TEAMS), SECURITY_CHANNEL]

HUB_NAMESPACE = "jupyterhub"
HUB_VALUES_PATH = "hubs/jupyterhub/values.yaml"
NOTEBOOK_POOL = "a100-notebooks"
TRAINING_POOL = "h100-training"
EMBEDDING_POOL = "l4-embeddings"
SERVING_POOL = "a100-serving"
INFERENCE_POOL = "h100-inference"
NOTEBOOKS_PER_NODE = 4

# (team, hours since it last worked or started, hours that its one burst of work took, MiB it holds)
IDLE_NOTEBOOKS = [
    ("vision", 190, 0, 9800),
    ("language", 163, 2.5, 31200),
    ("vision", 151, 1.5, 14900),
    ("speech", 240, 0, 0),
    ("language", 139, 0.5, 27400),
    ("vision", 126, 2, 6100),
    ("language", 215, 0, 15300),
    ("speech", 117, 1, 7600),
    ("vision", 98, 2.75, 22500),
    ("language", 93, 1.25, 54800),
    ("speech", 88, 0, 0),
    ("vision", 74, 0.75, 11200),
    ("language", 69, 2, 16400),
    ("vision", 52, 0, 420),
    ("speech", 47, 1.5, 9300),
    ("language", 44, 1, 29900),
    ("vision", 29, 2.25, 18700),
    ("speech", 25, 0.5, 5200),
    ("vision", 20, 1.75, 13600),
]
# One for each idle notebook, and one more whose notebook works. The first is the demo's visitor.
PEOPLE = ["you@example.com", *(f"researcher-{number:02}@example.com" for number in range(1, len(IDLE_NOTEBOOKS) + 1))]

# What each embeds, and the share of the time that it is busy.
EMBEDDERS = {
    "code": 0.045,
    "docs": 0.05,
    "images": 0.04,
    "papers": 0.035,
    "queries": 0.055,
    "tickets": 0.025,
    "wiki": 0.03,
}


@dataclass(frozen=True)
class Service:
    """A Deployment, which appears both in the cluster and in the repository."""

    team: str
    name: str
    purpose: str
    pool: str
    nodes: list[str]  # one for each replica
    activity: Activity
    annotations: dict[str, str] = field(default_factory=dict)
    requests: Callable[[Floats], Floats] | None = None  # those in flight at each replica

    def pods(self) -> list[Pod]:
        replica_set = f"{self.name}-{_suffix(self.name, 8)}"
        return [
            Pod(
                self.team,
                f"{replica_set}-{_suffix(f'{self.name}/{replica}')}",
                [self.activity],
                node,
                [("ReplicaSet", replica_set), ("Deployment", self.name)],
                age=600,
                owner_annotations=dict(self.annotations),
                pool=self.pool,
                requests=self.requests,
            )
            for replica, node in enumerate(self.nodes)
        ]

    def manifest(self) -> str:
        replicas = len(self.nodes)
        return deployment_manifest(self.team, self.name, self.purpose, replicas, self.pool, self.annotations)


SERVICES = [
    *(
        Service(
            "search",
            f"embed-{subject}",
            f"Embeds {subject} for the search index.",
            EMBEDDING_POOL,
            [f"{EMBEDDING_POOL}-{number}"],
            busy(level, memory=1536),
        )
        for number, (subject, level) in enumerate(EMBEDDERS.items(), start=1)
    ),
    Service(
        "vision",
        "caption-demo",
        "Captions images for the workshop demo.",
        SERVING_POOL,
        [f"{SERVING_POOL}-1"] * 2,
        until(122, busy(0.45, memory=38000), then=quiet(38000)),
    ),
    Service(
        "language",
        "chat",
        "Answers the staff's questions, with vLLM.",
        INFERENCE_POOL,
        [f"{INFERENCE_POOL}-1"] * 4,
        busy(0.88, memory=73000),
        requests=daily_traffic(low=2, high=25),
    ),
    Service(
        "safety",
        "moderation-fallback",
        "Takes over moderation when the main provider is down, so it has to stay warm.",
        SERVING_POOL,
        [f"{SERVING_POOL}-2"],
        quiet(26000),
        {"gpu-waste/keep": "true"},
    ),
]

# (team, name, GPUs, hours that it has waited, pool)
WAITING = [
    ("language", "finetune-13b", 4, 9, TRAINING_POOL),
    ("vision", "train-detector", 2, 6.5, TRAINING_POOL),
    ("speech", "train-vocoder", 2, 3, TRAINING_POOL),
    ("language", "eval-suite", 2, 5, NOTEBOOK_POOL),
    ("vision", "sweep-augmentations", 1, 1.75, NOTEBOOK_POOL),
    ("speech", "align-transcripts", 1, 1.25, NOTEBOOK_POOL),
]
SWEEP_JOBS = 28
OTHER_EVALUATIONS = 300
EVALUATION_HOURS = 0.8
PATIENCE_HOURS = 3
POOLS = [NOTEBOOK_POOL, TRAINING_POOL, EMBEDDING_POOL, SERVING_POOL, "a100-experiments", INFERENCE_POOL]
MOST_NODES = dict(zip(POOLS, [5, 2, 8, 2, 2, 1], strict=True))

FILES = {
    "flux/research.yaml": FLUX + "".join(FLUX_FOLDER.format(folder=folder) for folder in ("apps", "jobs", "platform")),
    "hubs/jupyterhub/helmfile.yaml": HUB_RELEASE,
    HUB_VALUES_PATH: HUB_VALUES,
    "platform/gpu-operator.yaml": OPERATOR,
    "apps/search/indexer-autoscaler.yaml": INDEXER_AUTOSCALER,
    **{f"platform/pools/{pool}.yaml": pool_manifest(pool) for pool in POOLS},
    **{f"jobs/{team}/{name}.yaml": job_manifest(team, name, gpus, pool) for team, name, gpus, _, pool in WAITING},
    **{f"apps/{service.team}/{service.name}.yaml": service.manifest() for service in SERVICES},
}


def cluster() -> Cluster:
    """Returns the research cluster's description, ready to be loaded into a Prometheus."""
    services = []
    for service in SERVICES:
        services += service.pods()
    hub = Namespace(HUB_NAMESPACE, "platform", PLATFORM_CHANNEL)
    quotas = {"language": 20, "vision": 12, "speech": 8, "search": 10}
    notebooks = _notebooks()
    return Cluster(
        nodes=_nodes(),
        pods=[*notebooks, *_evaluations(notebooks), *services, *_training(), *_waiting()],
        namespaces=[hub, *(Namespace(team, team, f"team-{team}", gpu_quota=quotas.get(team)) for team in TEAMS)],
        state=StateMetrics(allowlist=True),  # the demo has no API server to read labels from
        exporter=Exporter(signals=(*Exporter.signals, "dram", "temp", "power")),
        kueue=True,
        keda=True,
    )


def _nodes() -> list[Node]:
    return [
        *(Node(f"{NOTEBOOK_POOL}-{n}", NOTEBOOK_POOL, NOTEBOOKS_PER_NODE) for n in range(1, 6)),
        *(Node(f"{TRAINING_POOL}-{n}", TRAINING_POOL, 8, "H100") for n in (1, 2)),
        *(Node(f"{EMBEDDING_POOL}-{n}", EMBEDDING_POOL, 1, "L4") for n in range(1, len(EMBEDDERS) + 1)),
        Node(f"{SERVING_POOL}-1", SERVING_POOL, 2),
        Node(f"{SERVING_POOL}-2", SERVING_POOL, 1),
        Node(f"{INFERENCE_POOL}-1", INFERENCE_POOL, 4, "H100"),
        Node("a100-experiments-1", "a100-experiments", 2),
    ]


def _notebooks() -> list[Pod]:
    """Returns the pods of the idle notebooks, followed by the one notebook that is at work."""
    pods = []
    for seat, (team, rested, worked, memory) in enumerate(IDLE_NOTEBOOKS):
        if worked:
            since_start = until(rested, busy(0.7, memory), then=quiet(memory))
            activity = between(rested + worked, 0, since_start, otherwise=quiet(0))
            pods.append(_notebook(seat, team, activity, age=rested + worked + 0.5))
        else:
            pods.append(_notebook(seat, team, quiet(memory), age=rested))
    return [*pods, _notebook(len(pods), "language", busy(0.8, 41000), age=2)]


def _notebook(seat: int, team: str, activity: Activity, age: float) -> Pod:
    node = f"{NOTEBOOK_POOL}-{seat // NOTEBOOKS_PER_NODE + 1}"
    labels = {"team": team}
    return notebook(HUB_NAMESPACE, PEOPLE[seat], [activity], node, age=age, labels=labels, pool=NOTEBOOK_POOL)


def _evaluations(notebooks: list[Pod]) -> list[Pod]:
    """Returns a week of short evaluation jobs, which the notebooks gradually crowd out of their pool.

    Each job takes the first free GPU that no notebook has yet, or gives up after PATIENCE_HOURS.
    """
    rng = random.Random(1)
    submissions = []
    for hours_ago in range(20, 174, 19):
        submissions += [rng.gauss(hours_ago, 0.15) for _ in range(SWEEP_JOBS)]
    submissions += [rng.uniform(6, 174) for _ in range(OTHER_EVALUATIONS)]

    # A seat is the GPU that one notebook will take. Times are in hours ago, so a larger one is earlier.
    free_since = [174.0] * len(notebooks)
    pods: list[Pod] = []
    for submitted in sorted(submissions, reverse=True):
        name = f"evaluate-{len(pods)}"
        hours = 0.1 + rng.expovariate(1 / EVALUATION_HOURS)
        gives_up = submitted - PATIENCE_HOURS
        starts = {}
        for seat, since in enumerate(free_since):
            start = min(submitted - 0.002, since)
            ends_before_notebook = start - hours > notebooks[seat].age + 1
            if ends_before_notebook and start > gives_up:
                starts[seat] = start
        if starts:
            seat = max(starts, key=starts.__getitem__)
            ended = starts[seat] - hours
            free_since[seat] = ended
            pod = _job("safety", name, [busy(0.8, 30000)], notebooks[seat].node, starts[seat], NOTEBOOK_POOL)
            pods.append(replace(pod, waited=submitted - starts[seat], ended=ended))
        else:
            pod = _job("safety", name, [busy()], None, submitted, NOTEBOOK_POOL)
            pods.append(replace(pod, ended=gives_up))
    return pods


def _training() -> list[Pod]:
    """Returns the pods of the training pool: a healthy job, one with a hot GPU, a miner and a hung job."""
    first = f"{TRAINING_POOL}-1"
    second = f"{TRAINING_POOL}-2"
    hung = until(14, busy(0.92, 61000), then=spinning(61000))
    hot = faulty(busy(0.9, 58000), "temp", 88, when=(0.5, 0))
    miner = _job("search", "warm-cache", [busy(0.99, 5200)] * 2, second, age=180)
    return [
        _job("language", "pretrain-7b", [busy(0.97, 74000)] * 8, first, age=260),
        _job("vision", "train-segmenter", [hot, *[busy(0.9, 58000)] * 3], second, age=185),
        replace(miner, labels={}, image="example.com/tools/cache-warmer:latest", service_account="ci-runner"),
        _job("speech", "finetune-asr", [hung] * 2, second, age=178),
    ]


def _waiting() -> list[Pod]:
    return [_job(team, name, [busy()] * gpus, None, hours, pool) for team, name, gpus, hours, pool in WAITING]


def _job(team: str, name: str, gpus: list[Activity], node: str | None, age: float, pool: str = TRAINING_POOL) -> Pod:
    labels = {"workload-type": "training"}
    return Pod(team, f"{name}-{_suffix(name)}", gpus, node, [("Job", name)], age=age, pool=pool, labels=labels)


def _suffix(seed: str, length: int = 5) -> str:
    """Returns text that looks like the random end of a generated name, but is the same on every run."""
    return f"{zlib.crc32(seed.encode()):08x}"[:length]
