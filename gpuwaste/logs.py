"""Logs go to standard error, one line an event and with no secret, so that standard output holds only data."""

import logging
import re
import sys
from collections.abc import Iterable

import structlog
from structlog.typing import EventDict, Processor

# Secrets that are handed out while gpuwaste runs: an App's tokens, and the ones in Slack's and GitHub's links.
ISSUED = (r"\bgh[a-z]_\w+", r"(?<=ticket=)[\w-]+", r"(?<=token=)[\w-]+")


def configure(secrets: Iterable[str] = ()) -> None:
    """Sets up our logs and the SDKs' alike, with each of these secrets hidden wherever it appears."""
    longest_first = sorted(secrets, key=len, reverse=True)
    hidden = re.compile("|".join([*map(re.escape, longest_first), *ISSUED]))

    def redact(_: object, __: str, event: EventDict) -> EventDict:
        return {key: hidden.sub("[secret]", value) if isinstance(value, str) else value for key, value in event.items()}

    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        redact,
        structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
    ]
    structlog.configure(processors=processors, logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    # The SDKs log their own retries, which our errors already explain.
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *processors]))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("slack_sdk.web").setLevel(logging.CRITICAL)
