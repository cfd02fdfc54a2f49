"""gpuwaste explain"""

from core.service.scan.explain import explain
from gpuwaste import wiring
from gpuwaste.output.explanation import print_explanation
from gpuwaste.output.progress import progress_bar
from gpuwaste.settings import Secrets, Settings


def run(name: str, settings: Settings) -> None:
    scanner = wiring.scanner(settings, Secrets())
    with progress_bar() as progress:
        explanation = explain(scanner, name.strip(), settings.at or wiring.NOW(), progress)
    print_explanation(explanation)
