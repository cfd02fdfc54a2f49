"""The message about one incident, and the answer to /gpuwaste alerts."""

from collections.abc import Iterator, Sequence

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.model.fleet.alerts import Alert, Incident
from core.model.waste.prices import priced_at
from core.model.words import count, dollars, lower_first, moment

MOST_ROWS = 20


def incident_message(incident: Incident) -> Message:
    alert = incident.alert
    pricing = priced_at([alert.price]) if alert.cost_usd else None
    return kit.message(
        f"{alert.title}: {alert.label}",
        [
            kit.header(f"{alert.title} (over)" if incident.is_over else alert.title),
            kit.rich(kit.line(kit.words(f"{alert.summary}.")), kit.bullets(list(_facts(alert)))),
            _status(incident),
            kit.small_print(*alert.notes, pricing),
        ],
    )


def private_alert(meant_for: str | None, is_shadow: bool, is_over: bool) -> Message:
    """Returns what stands for an alert on abuse outside the security channel. It says only that there is one."""
    channel = kit.channel(meant_for) if meant_for else "the security channel"
    if is_over:
        return kit.note(f"There was an alert for {channel}, which is over.")
    why = f"gpuwaste cannot post in {channel}: invite it there, and the alert will follow."
    if is_shadow:
        why = f"Shadow mode: this would go to {channel}."
    return kit.note(f"There is an alert for the security team. {why} gpuwaste alerts, on the command line, shows it.")


def alert_moved(channel: str) -> Message:
    return kit.note(f"There was an alert for the security team, which is now in {kit.channel(channel)}.")


def incident_list(incidents: Sequence[Incident], *, with_abuse: bool) -> Message:
    """Returns a line for each open incident: abuse first, and then the costliest."""
    title = count(len(incidents), "open alert") if incidents else "No open alert"
    ordered = sorted(incidents, key=lambda incident: (not incident.alert.is_abuse, -incident.alert.cost_usd))
    rows = [_row(incident) for incident in ordered[:MOST_ROWS]]
    notes = []
    if not with_abuse:
        notes.append("Abuse is listed only in the security channel.")
    if len(incidents) > MOST_ROWS:
        notes.append("gpuwaste alerts, on the command line, has them all.")
    return kit.message(
        title, [kit.header(title), kit.rich(kit.bullets(rows)) if rows else None, kit.small_print(*notes)]
    )


def _row(incident: Incident) -> Block:
    alert = incident.alert
    acknowledged = " · acknowledged" if incident.acknowledged_by else ""
    return kit.line(
        kit.words(alert.title, "bold"),
        kit.words(" · "),
        kit.words(alert.label, "code"),
        kit.words(f" · {lower_first(str(alert.summary))}{acknowledged}"),
    )


def _facts(alert: Alert) -> Iterator[Block]:
    """Yields a line for each name that helps to find the cause, and one for the cost."""
    names = {"Team": alert.team, "Node": alert.node}
    if alert.pod:
        names = {"Pod": alert.label, "Image": alert.image, "Service account": alert.service_account, **names}
    for what, name in names.items():
        if name:
            yield kit.line(kit.words(f"{what} "), kit.words(name, "code"))
        elif what in ("Image", "Service account"):
            yield kit.line(kit.words(f"{what} "), kit.words("not visible"))
    if alert.since:
        lead = "The pod's cost so far " if alert.pod else "Cost so far "
        since = f" since {moment(alert.since)}"
        yield kit.line(kit.words(lead), kit.words(dollars(alert.cost_usd), "bold"), kit.words(since))


def _status(incident: Incident) -> Block:
    """Returns who acknowledged the incident and when it ended, or else the Acknowledge button."""
    sentences = []
    if incident.acknowledged_by:
        sentences.append(f"Acknowledged by <@{incident.acknowledged_by}>.")
    if incident.is_over:
        sentences.append(f"Last seen {moment(incident.seen_at)}.")
    if sentences:
        return kit.section(kit.mrkdwn(" ".join(sentences)))
    return kit.buttons(kit.button("Acknowledge", "acknowledge", incident.id, primary=True))
