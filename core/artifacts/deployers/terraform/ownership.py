"""Decides which of a resource's literals are its own, so that an edit takes effect and reaches nothing else."""

import posixpath
from dataclasses import dataclass

from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.deployers.terraform.readers import Field
from core.artifacts.deployers.terraform.resources import Expansion, Resource
from core.artifacts.deployers.terraform.values import Place, Value
from core.artifacts.layers import Layered, Spot
from core.model.reasons import Reason, Wording
from core.model.trees import Keys

MINIMUMS = ("min_size", "min_count")
STARTING_SIZES = ("desired_size", "node_count")


class TerraformDecline(Wording):
    ALSO_SETS = "the value at {path}:{line} also decides {others:listing}, which must not change with it"
    NOT_A_LITERAL = "in {path}, {name} is worked out, or comes from a variable that no file sets"
    IGNORED = "{path} has Terraform ignore changes to {name}"
    UNREADABLE = "{unreadable} cannot be worked out, and may use the value at {path}:{line} too"
    SEVERAL_STATES = "{sign} points to several workspaces or states, which would all get a change to {path}:{line}"
    INHERITED = "{caller} includes a file that gpuwaste does not follow, and that may overrule {path}:{line}"
    PINNED = "{caller} takes its module at {revision}, so a change to {path}:{line} would not reach it"
    VALIDATED = "the validation at {rule} may refuse a lower value at {path}:{line}"


OWN_VALUE = "Give this field a value that nothing else uses, and gpuwaste will offer the edit."
INSTEAD: dict[Wording, str] = {
    TerraformDecline.ALSO_SETS: OWN_VALUE,
    TerraformDecline.UNREADABLE: "See what else that file does with the value, and then change it by hand.",
    TerraformDecline.SEVERAL_STATES: "Set it in each environment's .tfvars file, and gpuwaste will offer the edit.",
    TerraformDecline.INHERITED: "Set the value in this environment's own inputs, and gpuwaste will offer the edit.",
    TerraformDecline.PINNED: "Pass the value to the module as a variable, and gpuwaste will offer the edit.",
    TerraformDecline.VALIDATED: "Let the validation allow 0, and then lower the value.",
}


@dataclass(frozen=True)
class Ownership:
    """Judges literals by everything that the expansion of their commit has seen."""

    expansion: Expansion

    def layered(self, resource: Resource, value: Value | None = None, keys: Keys = ()) -> Layered:
        """Returns a resource's arguments, in which a literal is its own if it reaches that one field and no other."""
        value = value or resource.value
        spot = self._spot(resource, value, keys)
        if not value.entries:
            return Layered(value.content, (spot,))
        parts = {key: self.layered(resource, child, (*keys, key)) for key, child in value.entries}
        for key, child in value.entries:
            if spot.own and self._can_be_overruled(resource, value, child, (*keys, key)):
                parts[key] = Layered(child.content, (spot.at(key),))
        return Layered.joined(parts, (spot,), is_list=isinstance(value.content, list))

    def _can_be_overruled(self, resource: Resource, parent: Value, child: Value, keys: Keys) -> bool:
        """Whether a field with a shared literal can get one of its own, in the resource's own block.

        That is so for a default that `merge` brings in, and for a value that is also the size the pool starts with.
        """
        if child.entries or not (child.place and parent.place and resource.value.place):
            return False
        if not parent.place.lies_in(resource.value.place) or resource.ignores(keys):
            return False
        if any(reference.reads(keys) for reference in resource.references):
            return False
        own = Field(resource.environment, resource.address, keys)
        others = self.expansion.readers.of(child.place) - {own}
        if any(child is one for one in parent.merged_in):
            return bool(others)
        starting_sizes = {own._replace(keys=(*keys[:-1], name)) for name in STARTING_SIZES}
        return bool(others) and others <= starting_sizes and keys[-1] in MINIMUMS

    def _spot(self, resource: Resource, value: Value, keys: Keys) -> Spot:
        place = value.place
        name = ".".join(map(str, keys))
        own_path = resource.paths[-1]
        if place is None:
            reason = Reason(TerraformDecline.NOT_A_LITERAL, path=own_path, name=name)
            return Spot(own_path, (), own=False, final=True, why_not_own=reason)
        if resource.ignores(keys):
            why_not: Reason | None = Reason(TerraformDecline.IGNORED, path=own_path, name=name)
        else:
            why_not = self._why_shared(resource, value, place, keys) or self._why_in_vain(resource, value, place)
        instead = INSTEAD.get(why_not.kind, "") if why_not else ""
        return Spot(place.path, place.keys, own=why_not is None, final=True, why_not_own=why_not, instead=instead)

    def _why_shared(self, resource: Resource, value: Value, place: Place, keys: Keys) -> Reason | None:
        """Says what else a change to a literal would reach, or may."""
        environment = resource.environment
        at = {"path": place.path, "line": place.line}
        readers = self.expansion.readers.of(place) - {Field(environment, resource.address, keys)}
        others = {_in_words(one, resource) for one in readers}
        others.update(f"the field at {reference.place}" for reference in resource.references if reference.reads(keys))
        including = self.expansion.code.repository.deployer(Kustomize).kustomizations.including
        others.update(step.path for step in including.get(place.path, ()))
        if others or place in value.uses:
            return Reason(TerraformDecline.ALSO_SETS, others=sorted(others) or ["a condition"], **at)
        culprits = [self.expansion.unfollowed_parts.get(folder) for folder in resource.folders]
        culprits.append(self.expansion.unfollowed_callers.get(posixpath.dirname(place.path)))
        if culprit := next(filter(None, culprits), None):
            return Reason(TerraformDecline.UNREADABLE, unreadable=culprit, **at)
        if environment in self.expansion.more_states and place.path != environment.own_file:
            return Reason(TerraformDecline.SEVERAL_STATES, sign=self.expansion.more_states[environment], **at)
        return None

    def _why_in_vain(self, resource: Resource, value: Value, place: Place) -> Reason | None:
        """Says why a change to a literal may do nothing, or fail."""
        environment = resource.environment
        at = {"path": place.path, "line": place.line}
        if pin := self.expansion.pins.get((environment, posixpath.dirname(place.path))):
            return Reason(TerraformDecline.PINNED, caller=pin.caller, revision=pin.revision, **at)
        is_a_default = any(str(key).startswith("variable ") for key in place.keys[:2])
        if is_a_default and self.expansion.code.inherits_inputs(environment):
            return Reason(TerraformDecline.INHERITED, caller=environment.own_file, **at)
        if isinstance(value.content, str) and value.content.isdecimal():
            for rule in self.expansion.validations[environment]:
                if rule.may_refuse_zero_at(place):
                    return Reason(TerraformDecline.VALIDATED, rule=f"{rule.path}:{rule.line}", **at)
        return None


def _in_words(reader: Field, seen_from: Resource) -> str:
    """Names a field as briefly as it can be told from those of one resource."""
    if reader.environment != seen_from.environment:
        return f"{reader.address} for {reader.environment.own_file or reader.environment.root or 'the top folder'}"
    name = ".".join(map(str, reader.keys))
    return name if reader.address == seen_from.address else f"{reader.address}.{name}"
