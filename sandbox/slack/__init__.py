"""A local Slack that the real slack_sdk and slack_bolt can talk to, for the tests and the demo."""

from sandbox.slack.limits import problems
from sandbox.slack.local import LocalSlack
from sandbox.slack.sockets import DeliveryError
from sandbox.slack.view_limits import view_problems

__all__ = ["DeliveryError", "LocalSlack", "problems", "view_problems"]
