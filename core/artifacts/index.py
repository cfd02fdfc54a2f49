"""The YAML documents of one commit that could define a workload, a hub or how they are deployed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from core.artifacts.loader import load

# Most files of a large repository can be passed over unparsed.
SIGNS = (b"Deployment", b"StatefulSet", b"singleuser", b"cull:", b"replicas")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")


@dataclass(frozen=True)
class Document:
    path: str
    position: int
    """Which document of its file it is."""
    content: Mapping[str, Any]
    """With every scalar as text, just as it was written."""


@dataclass
class Index:
    texts: dict[str, str] = field(default_factory=dict)
    documents: list[Document] = field(default_factory=list)
    unreadable: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> "Index":
        index = cls()
        for path, data in sorted(files.items()):
            if path.endswith(KUSTOMIZATIONS) or any(sign in data for sign in SIGNS):
                try:
                    index.documents += list(_documents(path, data.decode()))
                    index.texts[path] = data.decode()
                except (yaml.YAMLError, ValueError, RecursionError):
                    index.unreadable[path] = data
        return index


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _documents(path: str, text: str) -> Iterator[Document]:
    return (Document(path, n, content) for n, content in enumerate(load(text)) if isinstance(content, dict))
