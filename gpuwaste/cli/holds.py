"""The Snoozes and Keeps, for a command that can do without them."""

import structlog

from core.model.errors import UnavailableError
from core.model.remedies.decisions import Hold
from gpuwaste import wiring
from gpuwaste.settings import Secrets, Settings


def read_holds(settings: Settings, secrets: Secrets) -> dict[str, Hold]:
    if not secrets.redis_url:
        return {}
    try:
        return wiring.ledger(settings, secrets).standing_holds()
    except UnavailableError as error:
        structlog.get_logger().warning("going on without Snoozes and Keeps", cause=str(error))
        return {}
