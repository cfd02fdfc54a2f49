"""gpuwaste queue"""

from core.model.errors import GpuWasteError
from core.model.words import listing
from core.waits.what_if import what_if
from gpuwaste.output.what_if import print_what_if
from gpuwaste.settings import Settings

WHAT_IF = ("arrivals_per_hour", "mean_hours", "gpus")


def run(settings: Settings) -> None:
    if not (settings.arrivals_per_hour and settings.mean_hours and settings.gpus):
        missing = [f"--{name.replace('_', '-')}" for name in WHAT_IF if getattr(settings, name) is None]
        raise GpuWasteError(
            f"Give {listing(missing)}, as in: gpuwaste queue --arrivals-per-hour 8 --mean-hours 1 --gpus 10"
        )
    answer = what_if(settings.arrivals_per_hour, settings.mean_hours, settings.gpus, settings.wait_target)
    print_what_if(answer, settings.format)
