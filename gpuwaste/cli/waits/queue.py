"""`gpuwaste queue`: shows the load and waits of the cluster's pools, or of a queue that the flags describe."""

from core.ledger.store import LATEST
from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob
from core.model.words import listing
from core.service.waits.job_history import read_history
from core.waits.sizing.what_if import what_if
from gpuwaste.output.waits.queues import print_queues
from gpuwaste.output.waits.what_if import print_what_if
from gpuwaste.wiring import App

WHAT_IF = ("arrivals_per_hour", "mean_hours", "gpus")


def run(app: App) -> None:
    settings = app.settings
    missing = [f"--{name.replace('_', '-')}" for name in WHAT_IF if getattr(settings, name) is None]
    if settings.arrivals_per_hour and settings.mean_hours and settings.gpus:
        answer = what_if(settings.arrivals_per_hour, settings.mean_hours, settings.gpus, settings.wait_target)
        print_what_if(answer, settings.format)
    elif len(missing) < len(WHAT_IF):
        raise GpuWasteError(
            f"Give {listing(missing)}, as in: gpuwaste queue --arrivals-per-hour 8 --mean-hours 1 --gpus 10"
        )
    else:
        _size_the_pools(app)


def _size_the_pools(app: App) -> None:
    """Prints each pool's queue, from the jobs in Prometheus and those that the bot has recorded.

    The bot's record adds the Kueue workloads that have since been deleted, which Prometheus does not know.
    """
    settings = app.settings
    source = app.source
    recorded_jobs: dict[str, GpuJob] = {}
    recorded_pools = None
    if app.has_redis and not settings.at:
        recorded_jobs, recorded_pools = app.ledger.transact(lambda tx: (tx.gpu_jobs.all(), tx.pools.get(LATEST)))
    at = int(app.at.timestamp())
    history = read_history(source, at, settings.window, settings.wait_history_jobs, recorded_jobs, recorded_pools)
    print_queues(history.sizing(settings.window, settings), settings, settings.format)
