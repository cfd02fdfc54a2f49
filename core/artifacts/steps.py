"""The steps on a manifest's way from its file to a cluster: kustomizations, and last the deployer that applies them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from core.actions.changes import Caution
from core.artifacts.paths import beside, within
from core.model.reasons import Reason
from core.model.trees import Keys, list_at, text_at


class Unfollowed(NamedTuple):
    """Instructions that gpuwaste cannot follow, such as Kustomize's replacements.

    A field they mention is not edited.
    """

    path: str
    text: str
    """The instructions. No text means that they could not be read, and so may be about any field."""
    only_ignores: bool = False
    """Whether they only keep a change to those fields from being applied, and set none."""

    def may_touch(self, field_name: str) -> bool:
        as_in_a_json_patch = field_name.replace("~", "~0").replace("/", "~1")
        return not self.text or field_name in self.text or f"/{as_in_a_json_patch}" in self.text


@dataclass(eq=False)
class Step:
    """A kustomization. A deployer's step is a subclass, since it can do the same things to what it applies."""

    path: str
    keys: Keys
    """Where in its file it is."""
    content: dict[str, Any]
    """Its fields, as a kustomization names them."""
    namespace: str = ""
    """The namespace that it puts every object in, if any."""
    is_in_git: bool = True
    """Whether this repository has it. If not, `path` only says in words where it is."""
    is_unreadable: bool = False
    """Whether its file does not parse, so that it is only suspected of using what it lists."""

    @cached_property
    def components(self) -> list[str]:
        """The folders of the Kustomize components that it uses."""
        return self.files("components")

    @cached_property
    def replica_entries(self) -> dict[str, int]:
        """The position of each entry in its `replicas`, by the name of the object."""
        return {text_at(entry, "name"): position for position, entry in enumerate(list_at(self.content, "replicas"))}

    def files(self, *keys: str) -> list[str]:
        """Returns the paths that it lists under some keys."""
        return [beside(self.path, str(entry)) for key in keys for entry in list_at(self.content, key)]


@dataclass(eq=False, kw_only=True)
class DeployerStep(Step):
    """An object that has a cluster apply a folder, such as an Argo CD Application."""

    name: str
    folder: str
    recurses: bool
    """Whether it also applies the files in folders below."""
    default_namespace: str = ""
    """The namespace for objects that name none."""
    destination: str = ""
    """The name of the cluster that it deploys to, if it gives one."""
    override_keys: tuple[str, ...] = ("patches",)
    """The kustomization fields that it has, through which it can override what it applies."""
    cautions: tuple[Caution, ...] = ()
    unfollowed: tuple[Unfollowed, ...] = ()
    applied_by: Reason | None = None
    is_live: bool = False
    """Whether the cluster is seen to run it."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What it puts in place of ${NAME} in all that it applies."""
    copies: int = 1
    """How many environments are built from this one deployer."""

    @cached_property
    def components(self) -> list[str]:
        return [within(self.folder, str(entry)) for entry in list_at(self.content, "components")]

    def applies(self, path: str) -> bool:
        """Whether it applies a file that lies in its folder."""
        return True

    def overlooks(self, kind: str, name: str, field_name: str) -> Reason | None:
        """Says why it would not act on a change to one field of an object, if it would not."""
        return None


Chain = tuple[Step, ...]
"""The steps from the one that reads a file to the one that nothing includes."""
