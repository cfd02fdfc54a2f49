"""Logs go to standard error, one line an event, so that standard output holds only data."""

import logging
import sys

import structlog


def configure() -> None:
    # The SDKs log their own retries, which our errors already explain.
    logging.basicConfig(level=logging.ERROR, format="level=error logger=%(name)s event=%(message)r")
    logging.getLogger("slack_sdk.web").setLevel(logging.CRITICAL)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        ],
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
