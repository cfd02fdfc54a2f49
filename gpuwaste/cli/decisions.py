"""gpuwaste decisions"""

from core.service.clicks.inbox import Inbox
from gpuwaste import wiring
from gpuwaste.output.trail import print_trail
from gpuwaste.settings import Secrets, Settings


def run(settings: Settings) -> None:
    print_trail(Inbox(wiring.ledger(settings, Secrets())).deeds()[::-1], settings)
