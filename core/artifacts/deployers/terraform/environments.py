"""Finds the ways in which a repository's Terraform is applied: each root module, with each set of its variables."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from core.artifacts.deployers.terraform.scope import Budget, InFile, Module, Scope
from core.artifacts.deployers.terraform.values import Value
from core.artifacts.formats.hcl.syntax import Block, Literal, Template
from core.artifacts.paths import folders_above, within

if TYPE_CHECKING:
    from core.artifacts.repository import Repository

EXAMPLE_VARIABLES = re.compile(r"example|sample|template|secret|backend", re.IGNORECASE)
LOCAL_SOURCE = re.compile(r"""\bsource\s*=\s*"(\.[^"]*)\"""")
TERRAGRUNT = "terragrunt.hcl"


class Environment(NamedTuple):
    root: str
    """The folder of its root module."""
    files: tuple[str, ...]
    """The files that give its variables. A later one wins."""
    own_file: str | None = None
    """The last of those, if it is what tells this environment from the others of the same root."""


@dataclass
class Code:
    """All the Terraform in one commit."""

    repository: "Repository"

    @cached_property
    def modules(self) -> dict[str, Module]:
        """Each folder's blocks. A linked file counts where the link is, under the path of what it leads to."""
        index = self.repository.index
        modules: dict[str, Module] = {}
        for path in [*index.texts, *index.links.as_written]:
            if path.endswith((".tf", ".tofu")):
                folder = posixpath.dirname(path)
                real = index.links.resolve(path)
                blocks = (
                    [InFile(real, block) for file in index.load(real) for block in file.top.blocks]
                    if real.endswith((".tf", ".tofu"))
                    else []
                )
                modules.setdefault(folder, Module(folder)).blocks.extend(blocks)
        return modules

    def environments(self) -> Iterator[Environment]:
        called: set[str | None] = set()
        for module in self.modules.values():
            called.update(self.called_by(module.folder, block) for _, block in module.of_type("module"))
        for path in self.repository.index.texts:
            if posixpath.basename(path) == TERRAGRUNT:
                blocks = [block for top in self._tops(path) for block in top.of_type("terraform")]
                folder = posixpath.dirname(path)
                root = next(filter(None, (self.called_by(folder, block) for block in blocks)), folder)
                if root in self.modules:
                    called.add(root)
                    yield Environment(root, (path,), path)
        for root in self.modules:
            if root in called:
                continue
            automatic, named = self._variable_files(root)
            yield from [Environment(root, (*automatic, path), path) for path in named] or [Environment(root, automatic)]

    def called_by(self, folder: str, block: Block) -> str | None:
        """Returns the folder of the module that a block calls, if that is in this repository."""
        match block.expression("source"):
            case Literal(str(source)):
                called = within(folder, source) if source.startswith(".") else self.repository.path_at(source)
            case Template((_, *_, str(ending))):  # Terragrunt's way to say "from the top of the repository"
                called = within("", ending.replace("//", "/"))
            case _:
                return None
        called = called and self.repository.index.links.resolve(called)
        return called if called in self.modules else None

    def inputs_of(self, environment: Environment, budget: Budget) -> dict[str, Value]:
        inputs: dict[str, Value] = {}
        for path in environment.files:
            for top in self._tops(path):
                own_locals = Module(posixpath.dirname(path), [InFile(path, block) for block in top.blocks])
                scope = Scope(self.repository.index, own_locals, own_locals.folder, {}, budget)
                values = {
                    name: scope.value(attribute.expression, path, {}) for name, attribute in top.attributes.items()
                }
                if posixpath.basename(path) == TERRAGRUNT:
                    values = {str(name): value for name, value in values.get("inputs", Value({})).entries}
                inputs |= values
        return inputs

    def unreadable_by_folder(self) -> dict[str, str]:
        """Returns the folders whose code an unreadable file may use, each with such a file."""
        index = self.repository.index
        found: dict[str, str] = {}
        for path in index.skipped:
            is_terraform = path.endswith((".tf", ".tofu", ".tfvars", TERRAGRUNT))
            if is_terraform and index.links.resolve(path) not in index.texts.keys() - {path}:
                folder = posixpath.dirname(path)
                sources = LOCAL_SOURCE.findall(index.salvage(path) or "")
                found |= dict.fromkeys([folder, *(within(folder, source) for source in sources)], path)
        return found

    def _tops(self, path: str) -> list[Block]:
        return [file.top for file in self.repository.index.load(path)]

    def _variable_files(self, root: str) -> tuple[tuple[str, ...], list[str]]:
        """Returns the files of variables that a root always reads, and those of which a person names one."""
        paths = self._variables_by_root[root]
        beside_it = [path for path in paths if posixpath.dirname(path) == root]
        automatic = [path for path in beside_it if posixpath.basename(path) == "terraform.tfvars"]
        automatic += [path for path in beside_it if path.endswith(".auto.tfvars")]
        named = []
        for path in paths:
            names = [name for top in self._tops(path) for name in top.attributes]
            sets_a_variable = any(("var", name) in self.modules[root].named for name in names)
            if sets_a_variable and path not in automatic and not EXAMPLE_VARIABLES.search(posixpath.basename(path)):
                named.append(path)
        return tuple(automatic), named

    @cached_property
    def _variables_by_root(self) -> dict[str, list[str]]:
        """Each file of variables, under the nearest module above it, or else under each module in a folder nearby."""
        by_root = defaultdict(list)
        for path in self.repository.index.texts:
            if path.endswith(".tfvars"):
                above = list(folders_above(posixpath.dirname(path)))
                roots = [folder for folder in above if folder in self.modules][:1]
                for root in roots or [folder for folder in self.modules if posixpath.dirname(folder) in above[:3]]:
                    by_root[root].append(path)
        return by_root
