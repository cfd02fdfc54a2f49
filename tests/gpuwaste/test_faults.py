"""The short form of benchmarks/faults.py."""

import pytest

from benchmarks import faults


@pytest.mark.slow
def test_through_kills_and_outages_no_acknowledged_click_is_lost_and_nothing_is_doubled():
    result = faults.run(approvals=12, seed=1)
    assert (result.acknowledged, result.lost, set(result.doubled.values())) == (12, 0, {0})
    assert len(result.faults) == 10
