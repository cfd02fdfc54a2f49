"""Reads the words after /gpuwaste fit and /gpuwaste wait, which describe a job in ordinary wording or with flags."""

import re

from pydantic import Field

from core.model.errors import QuestionError
from core.model.fleet.hardware import Hardware
from core.model.fleet.waits import MOST_GPUS_A_JOB
from core.model.words import count, number
from core.service.clicks.questions import checked, set_once, split_options, without_possessive
from core.service.scan.fit_settings import FitSettings

NUMBERS = {
    **{word: str(n) for n, word in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight"])},
    **{"nine": "9", "ten": "10", "eleven": "11", "twelve": "12", "sixteen": "16", "twenty": "20", "thirty-two": "32"},
    **{"sixty-four": "64", "single": "1", "pair": "2", "couple": "2", "dozen": "12"},
}
# What a number counts, by the word that follows it.
UNITS = {
    **dict.fromkeys(["gpu", "gpus", "card", "cards", "x"], "gpus"),
    **dict.fromkeys(["pod", "pods", "worker", "workers", "replica", "replicas", "node", "nodes", "jobs"], "pods"),
    **dict.fromkeys(["cpu", "cpus", "core", "cores", "vcpu", "vcpus"], "cpu"),
    **dict.fromkeys(["memory", "mem", "ram"], "memory"),
}
# Words that change nothing about the job.
FILLER = re.compile(
    "a|an|the|on|in|of|for|with|and|each|per|i|we|me|my|can|could|will|would|do|does|is|are|there|it|to|get|need|want|"
    "run|fit|wait|how|long|many|any|free|available|room|job|now|right|please|pool|model|type|"
    "what|when|where|have|has|be|some|left|space|start|take|until|should|expect|use"
)
# /predict's names for two of the options.
SYNONYMS = {"gpu_count": "gpus", "gpu_type": "model"}
QUANTITY = re.compile(r"-?\d[\d.]{0,14}(m|[kmgt]i?b?)?", re.IGNORECASE)
COUNT = re.compile(r"-?\d[\d.]{0,14}")
# How people write what `_plain_words` wants in another way. Each is tried in turn, in any case.
REWORDINGS = {
    "\u00d7": " x ",
    r"(?<=\d),(?=\d{3}\b)": "",  # 1,000
    r"\bfor (\d+|an?) ?(minutes?|mins?|hours?|h|days?|weeks?)\b": "",  # how long a job runs changes neither answer
    r"\b(on|in) (the )?node\b": "",  # which would otherwise count pods
    r"^(\d\d?) ?x ?([1-8])(?![\w-])": r"\1 pods \2 gpus",  # 2x8
    r"(?<!\S)(\d+)(x|gpus?|cpus?|cores?|pods?)(?!-)": r"\1 \2 ",  # 4gpus
    r"(?:(?<!\S)|(?<=\d))x(\d+)(?![\w-])": r" x \1",  # a100x4
    r" x +(\d+ +(pods|nodes|workers))\b": r" \1",  # 8 gpus x 2 nodes
    r"(?<!\S)(\d+) ([gt]i?b?)\b": r"\1\2",  # 80 GB
}
# Wording in which a unit can only be the name of a pool.
_UNIT = "|".join(UNITS)
POOLS_NAMED_LIKE_UNITS = (
    rf"\b(?:in|on) (?:the )?({_UNIT}) pool(?![\w=-])",
    rf"(?:^|(?<=\b\d )|(?<=\b\d\d )|\b(?:in|on) (?:the )?)pool ({_UNIT})(?![\w=-]),?",
    r"\bin (gpus?)(?![\w=-]),?",
)
# "16 gpus on 2 nodes" may mean 8 on each, or 16.
SPREAD_OVER_PODS = re.compile(
    r"\S (on|in|over|across) (\d+|two|three|four|eight) (pods|nodes|workers)\b", re.IGNORECASE
)
# After a model, a larger number is part of its name, as in "a100 80" or "rtx 6000".
MOST_GPUS_A_NODE = 16


class JobQuestion(FitSettings):
    """A job that someone asks about. Its `model` holds all the words that may name a model, a pool or a node."""

    gpus: int | None = Field(default=None, ge=1, le=MOST_GPUS_A_JOB)
    pool: str | None = Field(default=None, max_length=100)

    @property
    def asks_for_more_than_gpus(self) -> bool:
        return bool(self.model_fields_set - {"gpus", "model", "pool", "pods"})

    def understood(self, hardware: Hardware, usual_gpus: str, node: str | None = None) -> str:
        """Repeats the question back. `usual_gpus` says what was assumed if it gave no number of GPUs."""
        parts = [
            f"{count(self.pods, 'pod')} of {count(self.gpus, 'GPU') if self.gpus else usual_gpus}",
            hardware.model or "any model",
            f"in {hardware.pool}" if hardware.pool else "any pool",
        ]
        if node:
            parts.append(f"on {node}")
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
    for pattern in POOLS_NAMED_LIKE_UNITS:
        text = re.sub(pattern, r" pool=\1 ", text, flags=re.IGNORECASE)
    options, bare_words = split_options(text.rstrip("?!."), {"node_selector", "tolerate", "resource"})
    values = {SYNONYMS.get(name, name): value for name, value in options.items()}
    if SPREAD_OVER_PODS.search(text) and not re.search(r"(?i)\b(each|per)\b", text):
        raise QuestionError("Is that for each pod, or in all? Say it as in 2 pods of 8 GPUs.")
    words = _plain_words(" ".join(bare_words))
    hardware: list[str] = []
    while words:
        word = words.pop(0)
        following = words[0].lower() if words else ""
        if QUANTITY.fullmatch(word) and following in UNITS and _can_count(word, UNITS[following], hardware):
            set_once(values, UNITS[words.pop(0).lower()], word)
        elif word.lower() in UNITS and QUANTITY.fullmatch(following) and _is_named_first(words):
            set_once(values, UNITS[word.lower()], words.pop(0))
        elif COUNT.fullmatch(word) and not (hardware and _is_part_of_a_model(word)):
            set_once(values, "gpus", word)
        elif QUANTITY.fullmatch(word) and "i" in word.lower():
            set_once(values, "memory", word)
        elif word.lower() not in UNITS:
            hardware.append(word)
    if names := [*filter(None, [values.get("model"), values.pop("node", None)]), *hardware]:
        values["model"] = " ".join(names)
    if "memory" in values:
        values["memory"] = values["memory"].upper().replace("I", "i")  # Kubernetes takes 64Gi, and not 64gi
    return checked(JobQuestion, values)


def _plain_words(text: str) -> list[str]:
    """Splits text into words with no punctuation or filler, in which numbers are digits and stand alone."""
    for pattern, replacement in REWORDINGS.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    words = [without_possessive(word.strip("?!,.;:()\"'")) for word in text.split()]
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
