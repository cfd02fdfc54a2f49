"""Words a proposal that has no edit: the true reason, the likeliest file and line, and a step that will work.

A step is tried before it is advised. The action is run again as if the `sources` setting had the entry, and nothing of
that trial is kept but the line that it would change, or the reason why it too would make no edit.
"""

from collections.abc import Callable, Mapping

from core.actions.changes import AmbiguousError, DeclinedError, NotFoundError
from core.artifacts.formats.yaml.emit import block
from core.artifacts.search.choose import NotFound
from core.artifacts.search.proof import Doubt
from core.model.base import replace
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Proposal

# With more likely files than this, none is worth naming a line in.
MOST_TRIED = 4

Attempt = Callable[[Mapping[str, str]], Proposal]
"""A function that plans the same remedy with some more entries in the `sources` setting."""


class PlanDecline(Wording):
    SEVERAL_REPOSITORIES = "it takes changes in {repositories:listing}, and half of it would do nothing"
    ALREADY_SO = "{paths:listing} says so already, so the cluster has not caught up with it, or does not follow it"
    CANNOT_FOLLOW = "its source is laid out in a way that gpuwaste cannot follow"
    IN_THE_LIKELIEST = "{reason}. That is if its source is {path}, which is the likeliest but not proved"
    IN_EACH = "{reason}. The same goes for each of {paths:listing}, any of which could be its source"


class Pointer(Wording):
    """How a person can show gpuwaste where something is defined."""

    ELSEWHERE = "If it is in another repository, an administrator can add that to the more_repos setting."
    OR_LOOSE_VALUES = '{elsewhere} If a file of Helm values is its source, they can add "{name}: PATH" to sources.'
    MENTIONED = "Its name is at {place}, which gpuwaste cannot tie to it. {pointer}"
    NAME_THE_NAMESPACE = 'If that file is its own, "namespace: {namespace}" in it would prove so.'
    MEND_IT = "Once that can be read, gpuwaste will look again."
    TO_MORE_REPOS = "To have it edited, add that repository to the more_repos setting."
    AT_A_FILE = 'If that is its source, an administrator can add "{name}: {hint}" to the sources setting.'
    AT_A_LINE = "{at_a_file} The edit would then be at line {line} of {path}."
    AT_ONE_OF = 'To choose, an administrator can add "{name}: PATH" to the sources setting, with the right path.'
    OR_ANNOTATE = "{at_one_of} The annotation gpu-waste/source on it or its namespace can choose too."
    INSTEAD = 'To mend that, make the entry in the sources setting "{name}: {hint}", if that is its source.'


def declined(proposal: Proposal, error: DeclinedError, reason: Reason | None = None) -> Proposal:
    """Returns a proposal with the reason against its edit, and with advice that agrees with that reason."""
    proposal = replace(proposal, no_edit_because=reason or error.reason)
    if error.step is None:
        return proposal
    advice = replace(proposal.advice, how=error.step.how)
    if error.step.title:
        advice = replace(advice, title=error.step.title, risks=())
    manifests = "\n---\n".join(map(block, error.step.objects))
    return replace(proposal, advice=advice, snippet=manifests or error.step.snippet)


def not_found(proposal: Proposal, error: NotFoundError, snippet: str, attempt: Attempt) -> Proposal:
    """Returns a proposal whose source was not found, with what came closest and how to point at it."""
    hints = error.likeliest
    trials = [_trial(attempt, error.search.name, hint) for hint in hints] if len(hints) <= MOST_TRIED else []
    declines = [trial for trial in trials if isinstance(trial, DeclinedError) and _is_about_the_change(trial)]
    is_a_hints_fault = error.reason.kind in (
        NotFound.HINT_FINDS_NOTHING,
        NotFound.HINT_IS_ELSEWHERE,
        NotFound.ANNOTATION_OVERRULED,
    )
    if (
        declines
        and len(declines) == len(hints)
        and len({one.reason.kind for one in declines}) == 1
        and not is_a_hints_fault
    ):
        # Whichever file it is, there would be no edit, so no hint is asked for.
        if len(hints) == 1:
            return declined(
                proposal, declines[0], Reason(PlanDecline.IN_THE_LIKELIEST, reason=declines[0].reason, path=hints[0])
            )
        return declined(proposal, declines[0], Reason(PlanDecline.IN_EACH, reason=declines[0].reason, paths=hints))

    working = [(hint, trial) for hint, trial in zip(hints, trials, strict=False) if isinstance(trial, Proposal)]
    pointer = _pointer(error, *working[0]) if working else _pointer(error, hints[0] if hints else None, None)
    return replace(
        proposal, no_edit_because=error.reason, snippet=snippet or None, pointer=str(pointer) if pointer else None
    )


def lacks_only_a_namespace(error: NotFoundError) -> bool:
    """Whether one file was found, which names no namespace and so could as well be that of a workload in another."""
    return error.reason.kind is NotFound.UNPROVED and error.reason.facts["doubt"].kind is Doubt.NAMESAKE


def _trial(attempt: Attempt, name: str, hint: str) -> Proposal | DeclinedError:
    try:
        return attempt({name: hint})
    except DeclinedError as error:
        return error


def _is_about_the_change(error: DeclinedError) -> bool:
    """Whether a decline says something of the change itself. A file that says so already is likelier another's."""
    return not isinstance(error, NotFoundError) and error.reason.kind is not PlanDecline.ALREADY_SO


def _pointer_to_nowhere(error: NotFoundError) -> Reason:
    if lacks_only_a_namespace(error):
        return Reason(Pointer.NAME_THE_NAMESPACE, namespace=error.search.namespace)
    pointer = Reason(Pointer.ELSEWHERE)
    if error.search.namespace:
        pointer = Reason(Pointer.OR_LOOSE_VALUES, elsewhere=pointer, name=error.search.name)
    return Reason(Pointer.MENTIONED, place=error.mention, pointer=pointer) if error.mention else pointer


def _pointer(error: NotFoundError, hint: str | None, trial: Proposal | None) -> Reason | None:
    name = error.search.name
    if not error.search.takes_hints:
        return None
    if error.reason.kind is NotFound.HINT_IS_ELSEWHERE:
        return Reason(Pointer.TO_MORE_REPOS)
    if error.reason.kind is NotFound.NOWHERE_READABLE:
        return Reason(Pointer.MEND_IT)
    if hint is None:
        has_a_hint = error.reason.kind in (NotFound.HINT_FINDS_NOTHING, NotFound.SEVERAL_IN_ONE_FILE)
        return None if has_a_hint else _pointer_to_nowhere(error)
    if error.reason.kind in (NotFound.HINT_FINDS_NOTHING, NotFound.ANNOTATION_OVERRULED):
        return Reason(Pointer.INSTEAD, name=name, hint=hint)
    if len(error.likeliest) > 1:
        pointer = Reason(Pointer.AT_ONE_OF, name=name)  # an example would be pasted, and may be the wrong one
        can_annotate = isinstance(error, AmbiguousError) and error.search.namespace and not error.search.origin.source
        return Reason(Pointer.OR_ANNOTATE, at_one_of=pointer) if can_annotate else pointer
    pointer = Reason(Pointer.AT_A_FILE, name=name, hint=hint)
    if trial is None:
        return pointer
    return Reason(Pointer.AT_A_LINE, at_a_file=pointer, line=trial.edits[0].line, path=trial.edits[0].path)
