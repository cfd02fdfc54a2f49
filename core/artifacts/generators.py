"""The ConfigMaps that a kustomization generates, from env files, literals and whole files."""

import re
from typing import Any

from core.artifacts.builds import Builds, Step, generator_files
from core.artifacts.index import beside
from core.artifacts.layers import Layered, Spot
from core.model.trees import list_at, text_at

ENV_LINE = re.compile(r"^\ufeff?[ \t]*([\w.-]+)=([^\r\n]*)", re.MULTILINE)


def generated(step: Step, position: int, builds: Builds, own: bool, depth: int) -> Layered:
    generator = list_at(step.content, "configMapGenerator")[position]
    data = Layered({}, ())
    for path in (beside(step.path, str(name)) for name in list_at(generator, "envs")):
        spot = Spot(path, (), own and builds.uses[path] == 1, depth, form="env")
        data = data.under(Layered(dict(ENV_LINE.findall(builds.index.texts.get(path, ""))), (spot,)))
    if literals := list_at(generator, "literals"):
        spot = Spot(step.path, (*step.keys, "configMapGenerator", position, "literals"), own, depth, form="literals")
        data = data.under(Layered(dict(map(_pair, literals)), (spot,)))
    for key, name in generator_files(generator).items():
        path = beside(step.path, name)
        whole = Layered(builds.index.texts.get(path), (Spot(path, (), own and builds.uses[path] == 1, depth),))
        data = data.with_value((key,), whole)
    metadata = {"name": text_at(generator, "name"), "namespace": text_at(generator, "namespace")}
    head = Layered({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, ())
    return Layered.joined(head.children() | {"data": data}, ())


def _pair(literal: Any) -> tuple[str, str]:
    key, _, value = str(literal).partition("=")
    return key, value.strip("\"'")


def set_in_env_file(text: str, key: str, value: str) -> str:
    if lines := [line for line in ENV_LINE.finditer(text) if line[1] == key]:
        return text[: lines[-1].start(2)] + value + text[lines[-1].end(2) :]
    newline = "\r\n" if "\r\n" in text else "\n"
    return f"{text}{newline * (text[-1:] not in ('', chr(10)))}{key}={value}{newline}"
