"""Finds where Terraform code reads a resource's own arguments, or an output, since an edit reaches those places too."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from core.artifacts.deployers.terraform.scope import Module
from core.artifacts.formats.hcl.syntax import Attribute, Block
from core.artifacts.index import Index
from core.model.trees import Keys

REFERENCE = re.compile(r"(?<![\w.])([a-z]+_\w+\.[\w-]+)((?:\[[^\]\n]*\]|\.[\w*]+)*)")
READS_OUTPUTS = re.compile(r'terraform_remote_state|tfe_outputs|\bdependency\s+"')
LOOKED_UP = re.compile(r"""(?<!\bvar)(?<!\blocal)(?:\.|\["|, *")([\w-]+)""")
# These name a resource without reading it.
BOOKKEEPING = ("moved", "import", "removed")


class Reference(NamedTuple):
    """One place that reads a resource."""

    place: str
    names: tuple[str, ...]
    """The way to the argument that it reads. With none, it takes the whole resource."""

    def reads(self, keys: Keys) -> bool:
        names = [key for key in keys if isinstance(key, str)]
        return all(one == other for one, other in zip(self.names, names, strict=False))


def references_in(module: Module, index: Index, read_outputs: set[str]) -> dict[str, list[Reference]]:
    """Returns the references to each resource of a module, by its TYPE.NAME. An output counts only if it is read."""
    found = defaultdict(list)
    sources = {path: index.texts[path].encode() for path in {one.path for one in module.blocks}}
    for path, block in module.blocks:
        if block.type in BOOKKEEPING or (block.type == "output" and read_outputs.isdisjoint(block.labels)):
            continue
        for _, span in _attributes(block):
            for address, lookups in REFERENCE.findall(sources[path][span.start : span.end].decode()):
                names = re.findall(r"\.([A-Za-z_]\w*)", re.sub(r"\[.*?\]", "", lookups))
                # An output of a whole resource is common, and is read for its name or its id.
                if names or block.type != "output":
                    found[address].append(Reference(f"{path}:{span.line}", tuple(names)))
    return found


def outputs_read(texts: Iterable[str], across_states: bool) -> set[str]:
    """Returns each name that some code may look up among outputs: a module's, or only those of another state."""
    texts = list(texts)
    if across_states and not any(map(READS_OUTPUTS.search, texts)):
        return set()
    return {name for text in texts for name in LOOKED_UP.findall(text)}


def _attributes(block: Block) -> Iterator[Attribute]:
    yield from (attribute for name, attribute in block.attributes.items() if name != "depends_on")
    for child in block.blocks:
        yield from _attributes(child)
