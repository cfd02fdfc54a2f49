"""An incident's message, and the answer to /gpuwaste alerts."""

from collections.abc import Iterator, Sequence

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.model.fleet.alerts import Alert, Incident
from core.model.waste.prices import priced_at
from core.model.words import count, dollars, lower_first, moment

MOST_ROWS = 20


def incident(one: Incident, meant_for: str | None = None, is_shadow: bool = False) -> Message:
    alert, channel = one.alert, kit.channel(meant_for or "")
    why_here = (
        f"Shadow mode: this would go to {channel}."
        if is_shadow
        else f"This is here because gpuwaste cannot post in {channel}."
    )
    pricing = [priced_at([alert.price])] * bool(alert.cost_usd)
    return kit.message(
        f"{alert.title}: {alert.label}",
        [
            kit.header(f"{alert.title}{' (over)' * one.is_over}"),
            kit.rich(kit.line(kit.words(f"{alert.summary}.")), kit.bullets(list(_facts(alert)))),
            _status(one),
            kit.small_print(*alert.notes, *pricing, *[why_here] * bool(meant_for)),
        ],
    )


def incidents(lasting: Sequence[Incident], *, with_abuse: bool) -> Message:
    title = count(len(lasting), "open alert") if lasting else "No open alert"
    rows = [
        kit.line(
            kit.words(one.alert.title, "bold"),
            kit.words(" · "),
            kit.words(one.alert.label, "code"),
            kit.words(f" · {lower_first(one.alert.summary)}{' · acknowledged' * bool(one.acknowledged_by)}"),
        )
        for one in sorted(lasting, key=lambda one: (not one.alert.is_abuse, -one.alert.cost_usd))[:MOST_ROWS]
    ]
    notes = ["Abuse is listed only in the channel that is told of it."] * (not with_abuse)
    notes += ["gpuwaste alerts, on the command line, has them all."] * (len(lasting) > MOST_ROWS)
    return kit.message(
        title, [kit.header(title), kit.rich(kit.bullets(rows)) if rows else None, kit.small_print(*notes)]
    )


def _facts(alert: Alert) -> Iterator[Block]:
    unseen = "not visible" if alert.pod else None
    names = {
        "Pod": alert.label if alert.pod else None,
        "Image": alert.image or unseen,
        "Service account": alert.service_account or unseen,
        "Team": alert.team,
        "Node": alert.node,
    }
    for what, name in names.items():
        if name:
            yield kit.line(kit.words(f"{what} "), kit.words(name, None if name == unseen else "code"))
    if alert.since:
        since = f" since {moment(alert.since)}"
        lead = "The pod's cost so far " if alert.pod else "Cost so far "
        yield kit.line(kit.words(lead), kit.words(dollars(alert.cost_usd), "bold"), kit.words(since))


def _status(one: Incident) -> Block:
    seen = f"Acknowledged by <@{one.acknowledged_by}>. " if one.acknowledged_by else ""
    over = f"Last seen {moment(one.seen_at)}." * one.is_over
    if seen or over:
        return kit.section(kit.mrkdwn((seen + over).strip()))
    return kit.buttons(kit.button("Acknowledge", "acknowledge", one.id, primary=True))
