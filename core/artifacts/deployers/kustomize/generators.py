"""Makes the ConfigMaps that a kustomization generates from env files, literals and whole files."""

from typing import Any

from core.artifacts.deployers.kustomize.graph import Kustomizations, generator_files
from core.artifacts.formats.env import ENV
from core.artifacts.layers import Layered, Spot
from core.artifacts.paths import beside
from core.artifacts.steps import Step
from core.model.trees import list_at, text_at


def generated_config_map(step: Step, position: int, kustomizations: Kustomizations, own: bool, depth: int) -> Layered:
    """Returns the ConfigMap of one entry in a step's configMapGenerator. `own` and `depth` are as in `Spot`."""
    generator = list_at(step.content, "configMapGenerator")[position]
    texts = kustomizations.index.texts

    def whole_file(path: str) -> Spot:
        return Spot(path, (), own and kustomizations.uses[path] == 1, depth)

    data = Layered({}, ())
    for name in list_at(generator, "envs"):
        path = beside(step.path, str(name))
        spot = whole_file(path)._replace(keys=(0,), file_format=ENV)
        data = data.under(Layered(ENV.documents(texts.get(path, ""))[0], (spot,)))
    if literals := list_at(generator, "literals"):
        spot = Spot(step.path, (*step.keys, "configMapGenerator", position, "literals"), own, depth, in_literals=True)
        data = data.under(Layered(dict(map(_key_and_value, literals)), (spot,)))
    for key, name in generator_files(generator).items():
        path = beside(step.path, name)
        data = data.with_value((key,), Layered(texts.get(path), (whole_file(path),)))

    metadata = {"name": text_at(generator, "name"), "namespace": text_at(generator, "namespace")}
    header = Layered({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}, ())
    return Layered.joined(header.children() | {"data": data}, ())


def _key_and_value(literal: Any) -> tuple[str, str]:
    key, _, value = str(literal).partition("=")
    return key, value.strip("\"'")
