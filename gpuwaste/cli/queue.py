"""gpuwaste queue"""

from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob
from core.model.words import listing
from core.waits.sizing.what_if import what_if
from gpuwaste.output.what_if import print_what_if
from gpuwaste.settings import Secrets, Settings

WHAT_IF = ("arrivals_per_hour", "mean_hours", "gpus")


def run(settings: Settings) -> None:
    missing = [f"--{name.replace('_', '-')}" for name in WHAT_IF if getattr(settings, name) is None]
    if settings.arrivals_per_hour and settings.mean_hours and settings.gpus:
        answer = what_if(settings.arrivals_per_hour, settings.mean_hours, settings.gpus, settings.wait_target)
        print_what_if(answer, settings.format)
    elif len(missing) < len(WHAT_IF):
        raise GpuWasteError(
            f"Give {listing(missing)}, as in: gpuwaste queue --arrivals-per-hour 8 --mean-hours 1 --gpus 10"
        )
    else:
        _size_the_pools(settings)


def _size_the_pools(settings: Settings) -> None:
    """The bot's history knows of Kueue workloads that have since been deleted, and Prometheus does not."""
    from core.ledger.store import LATEST
    from core.service.waits.job_history import read_history
    from gpuwaste import wiring
    from gpuwaste.output.queues import print_queues

    secrets, at = Secrets(), int((settings.at or wiring.NOW()).timestamp())
    scanner, stored, last = wiring.scanner(settings, secrets), dict[str, GpuJob](), None
    if secrets.redis_url and not settings.at:
        stored, last = wiring.ledger(settings, secrets).transact(lambda tx: (tx.gpu_jobs.all(), tx.pools.get(LATEST)))
    history = read_history(scanner, at, settings.window, settings.wait_history_jobs, stored, last)
    print_queues(history.sizing(settings.window, settings), settings, settings.format)
