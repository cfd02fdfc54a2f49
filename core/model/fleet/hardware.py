"""Works out which GPU model or pool someone means. `fit` and `wait` both ask here, and so speak of the same GPUs."""

from collections.abc import Collection
from typing import NamedTuple

from core.model.cluster.gpu_models import BRANDS, LIMIT_WATTS, maker_of, model_words
from core.model.errors import QuestionError
from core.model.names import suggestion
from core.model.words import listing


class GpuSort(NamedTuple):
    """One model of GPU in one pool."""

    pool: str
    model: str
    product: str = ""

    @property
    def words(self) -> frozenset[str]:
        return model_words(f"{self.model} {self.product}")


class Hardware(NamedTuple):
    """The GPUs that a question is about. With neither field, any will do."""

    model: str | None = None
    pool: str | None = None

    def includes(self, sort: GpuSort) -> bool:
        return self.pool in (None, sort.pool) and model_words(self.model or "") <= sort.words


def hardware_named(text: str | None, pool: str | None, sorts: Collection[GpuSort]) -> Hardware:
    """Reads words such as "A100s", "a100 80" or a pool's name, and raises unless the cluster has such GPUs.

    A word that names both a model and a pool means the model, wherever it is. `pool` is surely a pool.
    """
    pools = {sort.pool.lower(): sort.pool for sort in sorts}
    known_words = {word for sort in sorts for word in sort.words}
    if pool and pool.lower() not in pools:
        raise QuestionError(f"There is no pool named {pool}. {suggestion(pool, pools.values())}")

    model = []
    for typed in (text or "").split():
        words = [_as_known(word, known_words) for word in sorted(model_words(typed), key=typed.lower().find)]
        is_a_model = known_words.issuperset(words) and any(map(str.isalnum, typed))
        if typed.lower() in pools and not pool and not (is_a_model and len(words) == 1):
            pool = typed
        elif is_a_model:
            model += words
        else:
            raise _not_found(typed, sorts)

    hardware = Hardware(" ".join(model).upper() or None, pools[pool.lower()] if pool else None)
    if any(hardware) and not any(map(hardware.includes, sorts)):
        raise _not_found(" in ".join(filter(None, hardware)), sorts)
    for typed in (text or "").lower().split():
        if typed in BRANDS and typed != (pool or "").lower():
            _require_maker(BRANDS[typed], list(filter(hardware.includes, sorts)))
    return hardware


def _require_maker(maker: str, sorts: Collection[GpuSort]) -> None:
    """Raises unless all of these GPUs are one maker's. Answers go by model and pool, so they would count others."""
    of_others = {sort.model for sort in sorts if sort.model and maker_of(f"{sort.model} {sort.product}") != maker}
    if of_others:
        models = listing(sorted({sort.model for sort in sorts if sort.model}), 10)
        raise QuestionError(f"Not all of these GPUs are known to be {maker}'s. Name a model: there is {models}.")


def _as_known(word: str, known: Collection[str]) -> str:
    """Returns a word as the cluster spells it, if it is a plural or a size of memory. An L40S is no plural."""
    spellings = [word, f"{word}gb", f"{word}b"]
    if word.upper() not in LIMIT_WATTS:
        spellings.append(word.removesuffix("s"))
    return next((spelling for spelling in spellings if spelling in known), word)


def _not_found(typed: str, sorts: Collection[GpuSort]) -> QuestionError:
    models = sorted({sort.model for sort in sorts})
    pools = sorted({sort.pool for sort in sorts})
    if not sorts:
        return QuestionError(f"No GPU model or pool is named {typed}. The cluster has no GPU node.")
    return QuestionError(
        f"No GPU model or pool is named {typed}. The cluster has {listing(models, 10)}. "
        + suggestion(typed, [*pools, *(model.split()[0] for model in models if model)])
    )
