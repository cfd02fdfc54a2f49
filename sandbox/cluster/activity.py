"""What a simulated GPU does over time. The levels are modelled, not recorded from hardware."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Readings = dict[str, Floats]

SIGNALS = ("util", "engine", "sm", "tensor", "dram", "enc", "dec", "used", "free", "temp", "power")
RESERVED_MIB = 512  # the driver's own, reported as neither used nor free


@dataclass(frozen=True)
class Probe:
    """The moments at which one device is read, and what its readings depend on."""

    hours_ago: Floats
    memory: int
    watts: int
    noise: np.random.Generator


Activity = Callable[[Probe], Readings]


def within(hours_ago: Floats, from_hours_ago: float, to_hours_ago: float) -> Mask:
    """Returns which of the moments lie between the two times, both included."""
    return (hours_ago <= from_hours_ago) & (hours_ago >= to_hours_ago)


def busy(level: float = 0.95, memory: int = 45000) -> Activity:
    """Returns an activity that runs kernels about `level` of the time. Its memory is capped at what the GPU has."""

    def read(probe: Probe) -> Readings:
        count = len(probe.hours_ago)
        swing = 0.2 * min(level, 1 - level)
        engine = (level + probe.noise.uniform(-swing, swing, count)).round(6)
        usable = probe.memory - RESERVED_MIB
        used = np.full(count, float(min(memory, usable)))
        return {
            # Whole percents: work under 1% shows as an occasional 1 among zeros.
            "util": np.floor(engine * 100 + probe.noise.random(count)),
            "engine": engine,
            "sm": (engine * 0.8).round(6),
            "tensor": (engine * 0.4).round(6),
            "dram": (engine * 0.5).round(6),
            "enc": np.zeros(count),
            "dec": np.zeros(count),
            "used": used,
            "free": usable - used,
            "temp": (34 + 40 * engine).round(),
            "power": (probe.watts * (0.16 + 0.78 * engine)).round(1),
        }

    return read


def quiet(memory: int = 14000) -> Activity:
    """Returns an activity in which a process holds memory and runs nothing."""
    return busy(0, memory)


def spinning(memory: int = 45000) -> Activity:
    """Returns an activity in which one small kernel waits for ever, as in a collective that has lost a rank."""

    def read(probe: Probe) -> Readings:
        readings = busy(1, memory)(probe)
        levels = {"sm": 0.06, "tensor": 0, "dram": 0, "temp": 41, "power": round(probe.watts * 0.22, 1)}
        return readings | {signal: np.full(len(probe.hours_ago), float(level)) for signal, level in levels.items()}

    return read


_QUIET = quiet()
_BUSY = busy()


def leaking(from_hours_ago: float, memory: int, activity: Activity = _BUSY) -> Activity:
    """Returns `activity` with a memory leak: use has grown evenly since `from_hours_ago`, and is now `memory`."""

    def read(probe: Probe) -> Readings:
        readings = activity(probe)
        leaked = ((memory - readings["used"]) * (1 - probe.hours_ago / from_hours_ago).clip(0)).round()
        return readings | {"used": readings["used"] + leaked, "free": readings["free"] - leaked}

    return read


def until(hours_ago: float, activity: Activity, then: Activity = _QUIET) -> Activity:
    """Returns an activity that is `activity` up to so many hours ago, and `then` ever since."""
    return between(np.inf, hours_ago, activity, then)


def between(from_hours_ago: float, to_hours_ago: float, activity: Activity, otherwise: Activity = _QUIET) -> Activity:
    """Returns an activity that is `activity` between the two times, and `otherwise` before and after them."""
    if from_hours_ago < to_hours_ago:
        raise ValueError("between() takes the earlier time, the larger number of hours ago, first")
    return _switch(lambda ago: within(ago, from_hours_ago, to_hours_ago), activity, otherwise)


def every(period_hours: float, for_hours: float, last_ended_hours_ago: float, activity: Activity = _BUSY) -> Activity:
    """Returns an activity that works in bursts at a fixed period, and is quiet between them and since the last."""

    def in_burst(hours_ago: Floats) -> Mask:
        before_last_end = hours_ago - last_ended_hours_ago
        return (before_last_end >= 0) & (before_last_end % period_hours < for_hours)

    return _switch(in_burst, activity, _QUIET)


def faulty(activity: Activity, signal: str, value: float, when: tuple[float, float] | None = None) -> Activity:
    """Returns `activity` with one signal stuck at `value`, whatever the GPU does.

    The fault lasts from and to the hours ago in `when`, or always if that is None.
    """
    if signal not in SIGNALS:
        raise ValueError(f"unknown signal {signal!r}: choose from {', '.join(SIGNALS)}")

    def read(probe: Probe) -> Readings:
        readings = activity(probe)
        broken = within(probe.hours_ago, *(when or (np.inf, 0)))
        return readings | {signal: np.where(broken, value, readings[signal])}

    return read


def _switch(condition: Callable[[Floats], Mask], inside: Activity, outside: Activity) -> Activity:
    """Returns an activity that is `inside` at the moments when `condition` holds, and `outside` at the others."""

    def read(probe: Probe) -> Readings:
        holds = condition(probe.hours_ago)
        when_inside = inside(probe)
        when_outside = outside(probe)
        return {signal: np.where(holds, when_inside[signal], when_outside[signal]) for signal in SIGNALS}

    return read
