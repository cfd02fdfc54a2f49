"""Waiting for what another thread or process does."""

import time


def eventually(holds):
    deadline = time.monotonic() + 90
    while not (result := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
