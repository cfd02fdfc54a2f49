"""A long-running command stops when it is signalled, whichever of its threads gets the signal."""

import subprocess
import sys
import threading

import pytest

from gpuwaste.cli.signals import wait_for_signal

SIGNALLED_IN_ANOTHER_THREAD = """
import signal, sys, threading
from gpuwaste.cli.signals import stop_on_signals, wait_for_signal

stopping = stop_on_signals()
threading.Timer(0.3, signal.raise_signal, [signal.Signals[sys.argv[1]]]).start()
print(wait_for_signal(stopping))
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_that_another_thread_gets_ends_the_wait(name):
    command = [sys.executable, "-c", SIGNALLED_IN_ANOTHER_THREAD, name]
    assert subprocess.check_output(command, text=True, timeout=30) == "True\n"


def test_with_no_signal_the_wait_ends_when_its_time_is_up():
    assert not wait_for_signal(threading.Event(), seconds=0.01)
