"""The demo's web page: a window on the local Slack and the local GitHub."""

from sandbox.page.server import serving_page

__all__ = ["serving_page"]
