"""How the words after a command are read."""

from datetime import date

import pytest

from core.model.cluster.gpu_models import LIMIT_WATTS, maker_of
from core.model.errors import QuestionError
from core.model.fleet.hardware import GpuSort, hardware_named
from core.model.names import as_model, known_as
from core.model.waste.findings import Subject
from core.pricing.list_prices import LIST_PRICES
from core.service.clicks.job_words import job_question
from core.service.clicks.questions import showback_question

SORTS = [
    GpuSort("a100-experiments", "A100 80GB", "A100-SXM4-80GB"),
    GpuSort("a100", "A100 40GB"),
    GpuSort("small", "L4"),
    GpuSort("render", "L40"),
    GpuSort("studio", "RTX 6000"),
]


def read(text):
    asked = job_question(text)
    return asked.gpus, *hardware_named(asked.model, asked.pool, SORTS)


@pytest.mark.parametrize(
    ("text", "gpus", "model", "pool"),
    [
        ("", None, None, None),
        ("2 A100s", 2, "A100", None),
        ("4 gpus on a100", 4, "A100", None),
        ("four gpus", 4, None, None),
        ("a100 x4", 4, "A100", None),
        ("a100x4", 4, "A100", None),
        ("4 x A100", 4, "A100", None),
        ("4\u00d7a100", 4, "A100", None),
        ("4gpus?", 4, None, None),
        ("gpus 4", 4, None, None),
        ("L4 2", 2, "L4", None),
        ("2 a100-experiments", 2, None, "a100-experiments"),
        ("2 in the Small pool", 2, None, "small"),
        ("2 pool=a100", 2, None, "a100"),
        ("a100 80", None, "A100 80GB", None),
        ("a100 80 x 2", 2, "A100 80GB", None),
        ("2 nvidia a100 80 GB gpus", 2, "A100 80GB", None),
        ("2 A100-SXM4-80GB", 2, "A100 SXM4 80GB", None),
        ("rtx 6000", None, "RTX 6000", None),
        ("can I get eight L4s right now?", 8, "L4", None),
        ("--gpus 2 \u2014model l4", 2, "L4", None),
        ("gpu_count=2 gpu_type=l4", 2, "L4", None),
        ("when can I get a pair of A100\u2019s?", 2, "A100", None),
        ("is there space for thirty-two l4s", 32, "L4", None),
        ("8 l4 for 3 hours", 8, "L4", None),
        ("1,000 l4", 1000, "L4", None),
        ("what's free?", None, None, None),
    ],
)
def test_ordinary_wording_is_understood(text, gpus, model, pool):
    assert read(text) == (gpus, model, pool)


@pytest.mark.parametrize(
    "text",
    [
        "2 pods of 8 l4 with 32 cores and 256Gi",
        "8 l4 cpu=32 memory=256Gi pods=2",
        "8 gpus, 32 cpus, 256 GiB ram, 2 workers",
        "8 gpus cpu 32 memory 256Gi pods 2",
        "pods 2 cpu 32 gpus 8 memory 256Gi",
        "2x8 l4 cpu=32 memory=256gi",
        "8 gpus x 2 nodes, 32 cores, 256 gib of memory",
        "8 gpus each on 2 nodes cpu=32 memory=256Gi",
    ],
)
def test_the_rest_of_a_pod_is_understood(text):
    asked = job_question(text)
    assert (asked.gpus, asked.pods, asked.cpu, asked.memory) == (8, 2, 32_000, 256 * 2**30)


@pytest.mark.parametrize(
    "text",
    [
        *("2 l40s", "2 a100 tomorrow", "2 4", "a100 96", "l4 pool=render", "pool=x", "0", "n=1"),
        *("--gpus 2 --gpus 4", "16 gpus on 2 nodes", "2 a100 or l4"),
    ],
)
def test_what_is_not_understood_is_refused(text):
    with pytest.raises(QuestionError):
        read(text)


@pytest.mark.parametrize(
    ("text", "by", "month", "name"),
    [
        ("vision", "team", None, "vision"),
        ("december", "team", date(2025, 12, 1), ""),
        ("Jan", "team", date(2026, 1, 1), ""),
        ("march 2024 pools", "pool", date(2024, 3, 1), ""),
        ("last month", "team", date(2025, 12, 1), ""),
        ("for vision by model this month?", "model", date(2026, 1, 1), "vision"),
        ("vision's GPU bill for last week", "team", None, "vision"),
        ("--by Namespace 2025-07", "namespace", date(2025, 7, 1), ""),
    ],
)
def test_showback_takes_names_months_and_groupings(text, by, month, name):
    asked = showback_question(text, date(2026, 1, 20))
    assert (asked.by, asked.month, asked.name) == (by, month, name)


@pytest.mark.parametrize(
    ("text", "possible_names"),
    [
        *((text, ()) for text in ("the gpu bill", "gpu costs by team", "gpu spend per pool", "for the last week")),
        *((text, ()) for text in ("the bill for last month", "per models", "pool")),
        *((text, ("gpu",)) for text in ("gpu", "gpu last month", "the gpu pool", "pool gpu", "the bill for gpu")),
        ("models", ("models",)),
        ("for model", ("model",)),
    ],
)
def test_one_of_showbacks_own_words_is_a_name_only_where_a_name_would_stand(text, possible_names):
    assert showback_question(text, date(2026, 1, 20)).possible_names == possible_names


@pytest.mark.parametrize(
    ("text", "pool"),
    [
        *((text, "gpu") for text in ("1 in gpu", "1 GPU IN gpu?", "1 in the gpu pool", "1 on pool gpu", "1 pool gpu")),
        ("1 in the workers pool", "workers"),
        *((text, None) for text in ("1 gpu", "1 on a gpu", "1 in gpu-large", "1 in the a100 pool cpu 8")),
    ],
)
def test_a_unit_is_a_pools_name_only_where_a_pool_is_plainly_meant(text, pool):
    asked = job_question(text)
    assert (asked.gpus, asked.pool) == (1, pool)


@pytest.mark.parametrize(
    ("typed", "names"), [("a100", {"A100"}), ("gaudi 3", {"GAUDI 3"}), ("a10", set()), ("#3", set())]
)
def test_a_model_is_named_by_whole_words_and_never_by_a_bare_number(typed, names):
    assert as_model(typed, ["A100 80GB", "GAUDI 3", None]) == names


@pytest.mark.parametrize("text", ["by user", "november december", "2025-07 last month"])
def test_showback_guesses_no_grouping_and_no_month(text):
    with pytest.raises(QuestionError):
        showback_question(text, date(2026, 1, 20))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Web-5d9c7b6f4-x7k2p", "web"),
        ("ml/web-5d9c7b6f4-x7k2p", "ml/web"),
        ("db-0", "db"),
        ("db-1", "db-1"),
        ("web-0", None),
        ("pool-1", None),
        ("pool-x7k2p", None),
        ("web-large", None),
        ("we", None),
    ],
)
def test_a_pods_name_means_its_workload_and_a_similar_name_means_nothing(typed, meant):
    subjects = [
        Subject(namespace="ml", name="web", object_kind="Deployment"),
        Subject(namespace="ml", name="db", object_kind="StatefulSet"),
        Subject(namespace=None, name="pool", object_kind="Node"),
    ]
    assert known_as(typed, ["web", "db", "db-1", "pool"], subjects) == meant


def test_a_makers_name_never_stands_for_another_makers_gpus():
    mixed = [*SORTS, GpuSort("instinct-pool", "MI300X")]
    assert read("2 nvidia gpus") == (2, None, None)
    assert hardware_named("amd mi300x", None, mixed).model == "MI300X"
    for words, sorts in (("amd", SORTS), ("amd l4", SORTS), ("nvidia", mixed), ("AMD", mixed)):
        with pytest.raises(QuestionError, match="Name a model"):
            hardware_named(words, None, sorts)


@pytest.mark.parametrize("model", ["GPU", "GAUDI 3", "ARC A770", "ASCEND 910B"])
def test_a_gpu_of_an_unknown_maker_is_nobodys(model):
    for maker in ("nvidia", "amd"):
        with pytest.raises(QuestionError, match="Name a model"):
            hardware_named(maker, None, [GpuSort("pool", model)])


def test_every_model_with_a_price_or_a_power_limit_has_its_maker():
    for model in {*LIMIT_WATTS, *(row.model for row in LIST_PRICES)} - {"V520"}:  # which is sold as a Radeon
        assert maker_of(model) == ("AMD" if model.startswith("MI") else "NVIDIA"), model
