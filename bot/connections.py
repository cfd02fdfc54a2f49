"""Reports how many of Socket Mode's connections the Slack app uses. Each replica of each cluster takes one."""

import json

import structlog

from bot import metrics

log = structlog.get_logger()

MOST_CONNECTIONS = 10
# A replica opens its next connection before it closes the last, and an upgrade starts a pod before it stops one.
SPARE_CONNECTIONS = 2


def note_connections(frame: str) -> None:
    """Reads one frame from Slack. The first on each connection says how many the app has."""
    if "num_connections" not in frame and "too_many_websockets" not in frame:
        return
    message = json.loads(frame)
    if message.get("type") == "hello":
        connections = message["num_connections"]
    elif message.get("type") == "disconnect":
        connections = MOST_CONNECTIONS
    else:
        return
    metrics.SLACK_CONNECTIONS.set(connections)
    if connections > MOST_CONNECTIONS - SPARE_CONNECTIONS:
        log.warning(
            "the Slack app is running out of connections",
            connections=connections,
            most=MOST_CONNECTIONS,
            fix="Run fewer replicas, or give some clusters a Slack app of their own.",
        )
