"""Reads the words after /gpuwaste fit and /gpuwaste wait, which describe a job in ordinary wording or with flags."""

import re

from pydantic import Field

from core.model.errors import QuestionError
from core.model.fleet.hardware import Hardware
from core.model.fleet.waits import MOST_GPUS_A_JOB
from core.model.words import count, number
from core.service.clicks.questions import checked, split_options
from core.service.scan.fit_settings import FitSettings

NUMBERS = {
    **{word: str(n) for n, word in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight"])},
    **{"nine": "9", "ten": "10", "twelve": "12", "sixteen": "16", "single": "1"},
}
# What a number counts, by the word that follows it.
UNITS = {
    **dict.fromkeys(["gpu", "gpus", "card", "cards", "x"], "gpus"),
    **dict.fromkeys(["pod", "pods", "worker", "workers", "replica", "replicas"], "pods"),
    **dict.fromkeys(["cpu", "cpus", "core", "cores", "vcpu", "vcpus"], "cpu"),
    **dict.fromkeys(["memory", "mem", "ram"], "memory"),
}
# Words that change nothing about the job.
FILLER = re.compile(
    "a|an|the|on|in|of|for|with|and|each|per|i|we|me|my|can|could|will|would|do|does|is|are|there|it|to|get|need|want|"
    "run|fit|wait|how|long|many|any|free|available|room|job|now|right|please|pool|model|type"
)
# /predict's names for two of the options.
SYNONYMS = {"gpu_count": "gpus", "gpu_type": "model"}
QUANTITY = re.compile(r"-?\d[\d.]{0,14}(m|[kmgt]i?b?)?", re.IGNORECASE)
COUNT = re.compile(r"-?\d[\d.]{0,14}")
# After a model, a larger number is part of its name, as in "a100 80" or "rtx 6000".
MOST_GPUS_A_NODE = 16


class JobQuestion(FitSettings):
    """A job that someone asks about. Its `model` holds all the words that may name a model or a pool."""

    gpus: int | None = Field(default=None, ge=1, le=MOST_GPUS_A_JOB)
    pool: str | None = Field(default=None, max_length=100)

    @property
    def asks_for_more_than_gpus(self) -> bool:
        return bool(self.model_fields_set - {"gpus", "model", "pool", "pods"})

    def understood(self, hardware: Hardware, usual_gpus: str) -> str:
        """Repeats the question back. `usual_gpus` says what was assumed if it gave no number of GPUs."""
        parts = [
            f"{count(self.pods, 'pod')} of {count(self.gpus, 'GPU') if self.gpus else usual_gpus}",
            hardware.model or "any model",
            f"in {hardware.pool}" if hardware.pool else "any pool",
        ]
        if self.cpu:
            parts.append(count(self.cpu / 1000, "core"))
        if self.memory:
            parts.append(f"{number(self.memory / 2**30)} GiB of memory")
        if "resource" in self.model_fields_set:
            parts.append(f"as {self.resource}")
        parts += [f"on nodes with {key}={value}" for key, value in self.node_selector.items()]
        parts += [f"tolerating {key}" for key in self.tolerate]
        return f"Read as: {', '.join(parts)}."


def job_question(text: str) -> JobQuestion:
    """Reads words such as "4 a100 cpu=32", "four gpus on a100?", "a100 x4" or "2 pods of 8 H100s with 64 cores"."""
    options, bare_words = split_options(text.rstrip("?!."), {"node_selector", "tolerate", "resource"})
    values = {SYNONYMS.get(name, name): value for name, value in options.items()}
    words = _plain_words(" ".join(bare_words))
    hardware: list[str] = []
    while words:
        word = words.pop(0)
        following = words[0].lower() if words else ""
        if QUANTITY.fullmatch(word) and following in UNITS and _can_count(word, UNITS[following], hardware):
            _set(values, UNITS[words.pop(0).lower()], word)
        elif word.lower() in UNITS and QUANTITY.fullmatch(following) and (word == "x" or _is_named_first(words)):
            _set(values, UNITS[word.lower()], words.pop(0))
        elif COUNT.fullmatch(word) and not (hardware and _is_part_of_a_model(word)):
            _set(values, "gpus", word)
        elif QUANTITY.fullmatch(word) and "i" in word.lower():
            _set(values, "memory", word)
        elif word.lower() not in UNITS:
            hardware.append(word)
    if hardware:
        values["model"] = " ".join(filter(None, [values.get("model"), *hardware]))
    return checked(JobQuestion, values)


def _plain_words(text: str) -> list[str]:
    """Splits text into words with no punctuation or filler, in which numbers are digits and stand alone."""
    text = text.replace("\u00d7", " x ")
    text = re.sub(r"(?i)(?<!\S)(\d+)(x|gpus?|cpus?|cores?|pods?)(?!-)", r"\1 \2 ", text)
    text = re.sub(r"(?i)(?:(?<!\S)|(?<=\d))x(\d+)(?![\w-])", r" x \1", text)
    text = re.sub(r"(?i)(?<!\S)(\d+) ([gt]i?b?)\b", r"\1\2", text)
    words = [word.strip("?!,.;:()\"'").removesuffix("'s") for word in text.split()]
    return [NUMBERS.get(word.lower(), word) for word in words if word and not FILLER.fullmatch(word.lower())]


def _can_count(quantity: str, what: str, hardware: list[str]) -> bool:
    """Whether a quantity may be of what follows it. In "a100 80gb gpus" and "a100 80 x 2" it is not."""
    if what != "gpus":
        return True
    return bool(COUNT.fullmatch(quantity)) and not (hardware and _is_part_of_a_model(quantity))


def _is_named_first(rest: list[str]) -> bool:
    """Whether a unit names the number that `rest` starts with, as in "cpu 32" or "x 4".

    It does not if that number has a unit of its own, which in turn has no number, as in "gpus 32 cores".
    """
    has_a_unit = len(rest) > 1 and rest[1].lower() in UNITS
    return not has_a_unit or (len(rest) > 2 and bool(QUANTITY.fullmatch(rest[2])))


def _is_part_of_a_model(number_: str) -> bool:
    return number_.isdigit() and int(number_) > MOST_GPUS_A_NODE


def _set(values: dict[str, str], name: str, value: str) -> None:
    if values.setdefault(name, value) != value:
        raise QuestionError(f"That gives both {values[name]} and {value} for {name}. For several pods, add pods=2.")
