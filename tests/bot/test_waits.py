"""The history of jobs, from a real Prometheus and API server into a real Redis, and what is answered from it."""

import json
import re
from datetime import UTC, datetime

import pytest

from benchmarks.queue_simulation import keep_jobs, simulated
from core.ledger import admissions
from core.model.reasons import Reason
from core.service.waits import forecasts
from core.waits.sizing.pools import SizingCaveat
from gpuwaste.http.predict import CalibrationGauges, predict
from sandbox.cluster import Cluster, Node, Pod, StateMetrics, busy, quiet
from tests.support import gpuwaste, loaded, replica
from tests.support.bot import PLATFORM, running_bot, text_of

pytestmark = pytest.mark.slow

FIXED = {"pool_max_nodes": {"a100": 1, "l4": 1}}


def job(name, gpus, node, **more):
    return Pod("ml", f"{name}-x7k2p", [busy()] * gpus, node, [("Job", name)], **more)


def workload(name, end, pods=1, **hours_ago):
    stamps = {kind: datetime.fromtimestamp(end - ago * 3600, UTC).isoformat() for kind, ago in hours_ago.items()}
    spec = {"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"namespace": "ml", "name": f"job-{name}-1a2b3", "ownerReferences": [owner]},
        "spec": {"queueName": "batch", "podSets": [{"count": pods, "template": {"spec": spec}}]},
        "status": {"conditions": [{"type": k, "status": "True", "lastTransitionTime": t} for k, t in stamps.items()]},
    }


@pytest.fixture(scope="module")
def store():
    pods = [
        replica("ml", "idle", [quiet()] * 2, "a", age=60),
        job("deleted", 2, "a", age=40, waited=0.5, ended=30),
        job("finished", 1, "a", age=20, ended=10, phase="Succeeded"),
        job("scaled-away", 4, "gone", age=29, waited=1, ended=26),
        job("withdrawn", 4, None, age=9, ended=8, pool="a100"),
        job("waits", 4, None, age=3, pool="a100"),
        job("late", 1, "a", age=2, waited=4),
        job("queued", 1, "a", age=7, ended=5),
        Pod("ml", "no-gpu", [], "a"),
        *(job(f"steady-{n}", 1, "a", age=48 - n, ended=47.5 - n) for n in range(18, 28)),
    ]
    nodes = [Node("a", "a100", 4), Node("small", "l4", 2, "L4"), Node("gone", "burst", 4, "H100", age=30, ended=25)]
    with loaded(Cluster(nodes, pods, state=StateMetrics(allowlist=True), hours=50, interval=60)) as store:
        store.api.define("kueue.x-k8s.io", "v1beta2", "Workload")
        store.api.create(workload("queued", store.end, Created=12, Admitted=7, Finished=5))
        store.api.create(workload("held", store.end, pods=3, Created=1))
        yield store


@pytest.fixture
def bot(store, redis_url):
    with running_bot(store, redis_url, {"a.yaml": ""}, [], **FIXED) as bot:
        yield bot


def record(bot, hours_ago=0):
    bot.go_to(hours_ago)
    bot.worker.recorder.record()
    bot.worker.jobs.forecasts.refresh()


def history(bot, end):
    def ago(time):
        return time and round((end - time) / 3600, 1)

    jobs = bot.worker.ledger.transact(lambda tx: tx.gpu_jobs.all()).values()
    named = ((job.id.split("/")[-2].removesuffix("-x7k2p"), job) for job in jobs if "steady" not in job.id)
    return sorted(
        (name, ago(j.submitted), ago(j.started), ago(j.ended), j.gpus, j.ran_in or j.pool, j.queue) for name, j in named
    )


FROM_PODS = [
    ("deleted", 40.5, 40, 30, 2, "a100", None),
    ("finished", 20, 20, 10, 1, "a100", None),
    ("idle-5d9c7b6f4", 60, 60, None, 2, "a100", None),
    ("late", 6, 2, None, 1, "a100", None),
    ("scaled-away", 30, 29, 26, 4, "burst", None),
    ("waits", 3, None, None, 4, "a100", None),
    ("withdrawn", 9, None, 8, 4, "a100", None),
]


def test_the_first_run_fills_the_history_from_prometheus_and_kueue(bot, store):
    record(bot)
    from_kueue = [("held", 1, None, None, 3, None, "ml/batch"), ("queued", 12, 7, 5, 1, "a100", "ml/batch")]
    assert history(bot, store.end) == sorted(FROM_PODS + from_kueue)


def test_recording_as_it_happens_gives_the_same_history(bot, store):
    bot.restart(kubeconfig="none")
    for hours_ago in (40.2, 35, 29.5, 27, 15, 8.5, 4, 3.99, 1, 0):
        record(bot, hours_ago)
    assert history(bot, store.end) == sorted([*FROM_PODS, ("queued", 7, 7, 5, 1, "a100", None)])


def test_a_job_that_could_have_run_anywhere_is_not_taken_to_have_asked_for_what_it_got(bot):
    record(bot)
    (late,) = (job for job in bot.worker.ledger.transact(lambda tx: tx.gpu_jobs.all()).values() if "late" in job.id)
    assert (late.pool, late.gpu_type, late.ran_in) == (None, None, "a100")


def test_without_kube_state_metrics_the_api_tells_of_present_pods(redis_url):
    state = StateMetrics(drop=("kube_pod_container_resource_requests",))
    pods = [job("runs", 1, "a", age=2), Pod("ml", "no-gpu", [], "a")]  # an API that lists no pod at all is not believed
    cluster = Cluster([Node("a", "a100")], pods, state=state, hours=1)
    with loaded(cluster) as store, running_bot(store, redis_url, {"a.yaml": ""}, []) as bot:
        record(bot, 0.5)
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "ml", "name": "runs-x7k2p"}}
        store.api.patch(pod, {"status": {"phase": "Succeeded"}})
        record(bot)
        assert history(bot, store.end) == [("runs", 2, 2, 0, 1, "a100", None)]


def earlier_jobs(store, count):
    jobs = simulated(count, 3.4, gpus=4, pool="a100", gpu_type="A100 80GB")
    shift = store.end - 100 * 3600 - max(job.ended for job in jobs)
    return [
        job.model_copy(update={key: getattr(job, key) + shift for key in ("submitted", "started", "ended")})
        for job in jobs
    ]


def test_the_history_is_bounded_and_loses_its_oldest_ended_jobs(bot, store):
    bot.restart(wait_history_jobs=1000)
    keep_jobs(bot.worker.ledger, old := earlier_jobs(store, 1000))
    record(bot)
    ids = bot.worker.ledger.transact(lambda tx: set(tx.gpu_jobs.names()))
    assert len(ids) == 1000
    assert [job.id in ids for job in sorted(old, key=lambda job: job.submitted)] == [False] * 19 + [True] * 981


def test_with_little_history_it_gives_the_base_rate_and_says_so(bot):
    record(bot)
    answer = bot.ask("wait 1 a100")
    assert "1 A100 80GB GPU: no forecast, but 37% of all jobs waited over 2 min" in answer  # 7 of 19
    assert "too little history" in answer


@pytest.mark.parametrize(
    ("words", "fit_says", "wait_says"),
    [
        ("two A100s", "0 slots for 2 GPUs", "no room now, so it would wait"),
        ("2 pods of 1 gpu in l4", "so 2 pods fit", "l4 has room, but Kueue holds back 1 job"),
        ("1 l4 with 2 cores", "2 slots for 1 GPU", "l4 has room, but Kueue holds back 1 job"),
        ("1 l4 cpu=9000", "even if it were empty", "It would never start"),
        ("100 l4", "even if it were empty", "It would never start"),
        ("2 on node small", "1 slot for 2 GPUs", "in l4, on small."),
        ("2 node=a", "0 slots for 2 GPUs", "no room now, so it would wait"),
        ("1 a100 small", "small is in l4", "small is in l4"),
        ("4 a10", "Did you mean a100?", "Did you mean a100?"),
    ],
)
def test_fit_and_wait_give_one_answer(bot, words, fit_says, wait_says):
    record(bot)
    assert fit_says in bot.ask(f"fit {words}")
    assert wait_says in bot.ask(f"wait {words}")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("a100", "a100 has room, but Kueue holds back 1 job, and its quota may hold this one too."),
        ("L4 2", "2 L4 GPUs"),
        ("2 a100", "If another pool will do, l4 (L4) has room now."),
        ("4xa100", "A smaller job could start now: a100 has 1 GPU free on one node."),
        ("16 GPUs a100", "It would never start: the largest such pool can have 4 GPUs. Read as: 1 pod of 16 GPUs"),
        ("4 <!here>", "No GPU model or pool is named <!here>. The cluster has A100 80GB and L4."),
        ("0 a100", "gpus is not valid"),
    ],
)
def test_the_recommendation_fits_what_is_free(bot, words, says):
    record(bot)
    assert says in bot.ask(f"wait {words}")


def test_with_a_history_the_route_gives_the_models_forecast_and_its_calibration(bot, store):
    answers = bot.worker.jobs.forecasts
    assert predict(answers, {})[0] == 503
    keep_jobs(bot.worker.ledger, earlier_jobs(store, 1500))
    record(bot)

    status, answer = predict(answers, {"gpu_type": "a100", "gpu_count": "1"})
    assert (status, answer["basis"], answer["threshold_seconds"]) == (200, "model", 120)
    assert 0 < answer["wait_probability"] < 1
    assert answer["median_seconds"] <= answer["p90_seconds"]
    gauges = {gauge.name: gauge.samples[0].value for gauge in CalibrationGauges(answers).collect()}
    assert gauges["gpuwaste_wait_ece"] == answer["calibration"]["ece"] > 0
    for query in ({"gpu_count": "nan"}, {"gpu_count": "-1"}, {"gpu_type": "b200"}, {"gpus": "4"}):
        assert predict(answers, query)[0] == 400
    bot.go_to(-1)
    assert predict(answers, {})[0] == 503


def test_without_the_extra_or_when_it_is_off_it_says_so(bot, monkeypatch):
    bot.restart(wait_forecast=False)
    assert "wait_forecast is off" in bot.ask("wait 1")
    monkeypatch.setattr(forecasts, "_is_installed", lambda: False)
    assert predict(bot.worker.jobs.forecasts, {}) == (501, {"error": forecasts.why_off(bot.settings)})
    assert "gpuwaste[waits]" in bot.ask("wait 1")


def test_the_digest_says_what_reclaiming_would_do_and_counts_admissions(bot):
    bot.restart(digest_schedule="* * * * *", **FIXED)
    for outcome, decision in (("warned", "a"), ("warned", "b"), ("denied", "c")):
        admissions.count_admission(bot.worker.ledger.connection, outcome, decision, bot.now)
    bot.scan(hours_ago=1)
    record(bot)
    bot.tick(0)
    text = text_of(bot.saying(PLATFORM, "The week in GPUs")[-1])
    before, after = map(float, re.search(r"a100: in the model, ([\d.]+)% .* GPUs back\D*([\d.]+)%", text).groups())
    assert before > after
    assert "2 warned and 1 denied" in text


def test_queue_sizes_each_pool_from_prometheus_alone(store):
    done = gpuwaste("queue", "--format=json", "--window=48h", *store.flags)
    pools = {pool["pool"]: pool for pool in json.loads(done.stdout)["pools"]}
    assert pools.keys() == {"a100", "l4"}
    assert (pools["a100"]["jobs"], pools["a100"]["hours"], pools["l4"]["jobs"]) == (15, 48, 0)
    assert pools["a100"]["autoscaled"]
    assert any("autoscaled" in caveat for caveat in pools["a100"]["caveats"])


def test_a_workloads_pods_are_those_of_its_lifetime_and_tell_of_it_once_it_is_deleted(redis_url):
    pods = [
        job("unwatched", 1, "a", age=7.9, ended=7),
        job("train-workers-0", 1, "a", age=11.9, ended=11),
        job("train-2", 1, "a", age=11.5, ended=3),
        job("reused", 1, "a", age=2),
        *(Pod("ml", f"member-{n}", [busy()], "a", age=4) for n in range(2)),
    ]
    with loaded(Cluster([Node("a", "a100", 8)], pods, hours=13)) as store:
        store.api.define("kueue.x-k8s.io", "v1beta2", "Workload")
        over = {"Created": 12, "Admitted": 12, "Finished": 11}
        deleted = [
            workload("unwatched", store.end, Created=8.1),
            *(workload(n, store.end, **over) for n in ("reused", "train")),
        ]
        deleted[-1]["metadata"]["ownerReferences"][0]["kind"] = "JobSet"
        group = workload("group", store.end, pods=2, Created=4, Admitted=4)
        members = [{"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.name} for pod in pods[-2:]]
        group["metadata"]["ownerReferences"] = members
        for item in (*deleted, group):
            store.api.create(item)
        with running_bot(store, redis_url, {"a.yaml": ""}, []) as bot:
            record(bot, 8)
            for item in deleted:
                store.api._call("DELETE", store.api._path(item))
            record(bot)
            assert [job[:5] for job in history(bot, store.end)] == [
                ("member-0", 4, 4, None, 2),
                ("reused", 2, 2, None, 1),
                ("reused", 12, 12, 11, 1),
                ("train", 12, 12, 11, 1),
                ("train-2", 11.5, 11.5, 3, 1),
                ("unwatched", 8.1, 7.9, 7, 1),
            ]


def test_it_knows_of_what_is_free_on_terms_of_jobs_that_name_no_pool_and_of_pools_at_zero(redis_url):
    nodes = [
        Node("a", "a100", 2),
        Node("l", "l4", 1, "L4", taints={"dedicated": "ml"}),
        Node("t", "t4", 1, "T4", replicas=4),
        Node("h", "burst", 4, "H100", age=3, ended=1),
    ]
    pods = [job("runs", 2, "a"), job("ran", 4, "h", age=3, ended=2), job("anywhere", 2, None, age=1.5)]
    limits = {"a100": 1, "l4": 1, "t4": 1, "burst": 2}
    with (
        loaded(Cluster(nodes, pods, state=StateMetrics(allowlist=True), hours=4), False) as store,
        running_bot(store, redis_url, {"a.yaml": ""}, [], pool_max_nodes=limits) as bot,
    ):
        record(bot)
        assert "with 1 job waiting, the longest for 1.5 h" in bot.ask("wait 1 a100")
        assert "l4 has 1 GPU for pods that tolerate dedicated" in bot.ask("wait 1 l4")
        assert "t4 has 4 shared GPU units" in bot.ask("wait 1 t4")
        assert "burst may add a node" in bot.ask("wait 4 h100")
        assert bot.worker.jobs.forecasts.weeks_sizing()[0].caveats[-1] == Reason(SizingCaveat.UNPLACED_JOBS, jobs=1)
        bot.worker.ledger.connection.client.flushall()
        record(bot, 1.9)
        assert "To start now, choose burst: 4 GPUs free on one node." in bot.ask("wait 4 h100")
        assert bot.ask("wait four gpus").startswith("4 GPUs: free now, so it would start at once")


def test_where_jobs_name_no_hardware_the_clusters_model_answers_for_the_pool_that_they_get(bot, store):
    anywhere = {"pool": None, "gpu_type": None, "ran_in": "a100"}
    keep_jobs(bot.worker.ledger, [job.model_copy(update=anywhere) for job in earlier_jobs(store, 800)])
    record(bot)
    answers = bot.worker.jobs.forecasts
    assert [answers.answer(1, model).forecast.basis for model in ("a100", "l4")] == ["model", "too_little_history"]
