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
from core.artifacts.mentions import places_named
from core.artifacts.paths import beside, folders_above, within

if TYPE_CHECKING:
    from core.artifacts.repository import Repository

EXAMPLE_VARIABLES = re.compile(r"example|sample|template|secret", re.IGNORECASE)
BACKEND_SETTING = re.compile(r"^\s*(bucket|key|prefix|storage_account_name|container_name)\s*=", re.MULTILINE)
TERRAFORM_FILE = re.compile(r"\.((tf|tofu|tfvars)(\.json)?|hcl)$")
# Terraform reads these, and gpuwaste does not work them out.
NOT_FOLLOWED = re.compile(r"(\.json|(^|[/_])override\.(tf|tofu))$")
WORKSPACES = re.compile(r"^[^#\n]*\b(terraform\.workspace\b|workspaces\s*\{[^}]*\b(prefix|tags)\s*=)", re.MULTILINE)
LOCAL_SOURCE = re.compile(r"""\bsource"?\s*[=:]\s*"(\.[^"]*)\"""")
TERRAGRUNT = "terragrunt.hcl"


class Environment(NamedTuple):
    root: str
    """The folder of its root module."""
    files: tuple[str, ...]
    """The files that give its variables. A later one wins."""
    own_file: str | None = None
    """The last of those, if it is what tells this environment from the others of the same root."""
    revision: str | None = None
    """The tag or other branch at which Terragrunt takes the root module."""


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
                    yield Environment(root, (path,), path, next(filter(None, map(self.pinned_revision, blocks)), None))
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

    def pinned_revision(self, block: Block) -> str | None:
        """Returns the revision at which a block takes its module, if a merge does not move that."""
        source = block.expression("source")
        revision = re.search(r"[?&]ref=([^&]+)", source.text or "") if isinstance(source, Literal) else None
        return revision[1] if revision and not self.repository.follows_merges(revision[1]) else None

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

    @cached_property
    def texts(self) -> dict[str, str]:
        """What can be made out of each file of Terraform or Terragrunt."""
        index = self.repository.index
        paths = filter(TERRAFORM_FILE.search, [*index.texts, *index.skipped])
        return {path: index.texts.get(path) or index.salvage(path) or "" for path in paths}

    def unfollowed_parts(self) -> Iterator[tuple[str, str]]:
        """Yields each module of which a part is not worked out, with that file. It may use or overrule any value."""
        index = self.repository.index
        for path, text in self.texts.items():
            is_broken = path in index.skipped and index.links.resolve(path) not in index.texts.keys() - {path}
            is_another_tools = path.endswith(".hcl") and not path.endswith(TERRAGRUNT)
            if is_another_tools or not (is_broken or NOT_FOLLOWED.search(path)):
                continue
            words = set(re.findall(r"[\w-]+", text))
            for folder in self._roots_of(path) if ".tfvars" in path else [posixpath.dirname(path)]:
                module = self.modules.get(folder)
                if module and (is_broken or any(name in words for _, name in module.named)):
                    yield folder, path

    def unfollowed_callers(self) -> Iterator[tuple[str, str]]:
        """Yields each folder that a file which is not worked out may call or include, with that file."""
        index = self.repository.index
        followed = {environment.own_file for environment in self.environments()}
        for path, text in self.texts.items():
            is_terragrunt = path.endswith(".hcl") and path not in followed
            if not (is_terragrunt or path in index.skipped or NOT_FOLLOWED.search(path)):
                continue
            if index.links.resolve(path) == path:
                named = [*places_named(index, path, text), *(beside(path, one) for one in LOCAL_SOURCE.findall(text))]
                yield from ((folder, path) for folder in named if folder in self.modules)
        for environment in self.environments():
            if environment.own_file and (child := self._including.get(environment.own_file)):
                yield from [(environment.root, child), (posixpath.dirname(environment.own_file), child)]

    def sign_of_more_states(self, module: Module) -> str | None:
        """Returns a file which shows that a module is applied several times: in workspaces, or with other backends."""
        for path in dict.fromkeys(one.path for one in module.blocks):
            if WORKSPACES.search(self.texts[path]):
                return path
        backends = self._backends_by_root[module.folder]
        return backends[0] if len(backends) > 1 else None

    def inherits_inputs(self, environment: Environment) -> bool:
        """Whether Terragrunt gives an environment inputs from a file that it includes."""
        return any(any(top.of_type("include")) for path in environment.files for top in self._tops(path))

    @cached_property
    def _including(self) -> dict[str, str]:
        """The Terragrunt files that lie above one with an `include`, each with such a one."""
        found: dict[str, str] = {}
        for path, text in self.texts.items():
            if posixpath.basename(path) == TERRAGRUNT and re.search(r"^\s*include\b", text, re.MULTILINE):
                above = [within(folder, TERRAGRUNT) for folder in folders_above(posixpath.dirname(path))][1:]
                found |= dict.fromkeys([*above, *places_named(self.repository.index, path, text)], path)
        return found

    @cached_property
    def _backends_by_root(self) -> dict[str, list[str]]:
        by_root = defaultdict(list)
        for path in filter(self._is_a_backends, self.texts):
            for root in self._roots_of(path):
                by_root[root].append(path)
        return by_root

    def _is_a_backends(self, path: str) -> bool:
        """Whether a file only says where a state is kept."""
        is_named_so = "backend" in path and path.endswith((".tfvars", ".hcl"))
        return is_named_so and bool(BACKEND_SETTING.search(self.texts[path]))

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
        by_root = defaultdict(list)
        for path in self.repository.index.texts:
            if path.endswith(".tfvars") and not self._is_a_backends(path):
                for root in self._roots_of(path):
                    by_root[root].append(path)
        return by_root

    def _roots_of(self, path: str) -> list[str]:
        """Returns the nearest module above a file of variables, or else each module in a folder nearby."""
        above = list(folders_above(posixpath.dirname(path)))
        nearest = [folder for folder in above if folder in self.modules][:1]
        return nearest or [folder for folder in self.modules if posixpath.dirname(folder) in above[:3]]
