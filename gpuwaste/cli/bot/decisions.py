"""`gpuwaste decisions`: lists who decided what, when and why."""

from core.service.clicks.inbox import Inbox
from gpuwaste.output.bot.trail import print_trail
from gpuwaste.wiring import App


def run(app: App) -> None:
    oldest_first = Inbox(app.ledger).audit_trail()[::-1]
    print_trail(oldest_first, app.settings.cluster, app.settings.format)
