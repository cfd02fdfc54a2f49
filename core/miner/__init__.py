"""From a snapshot to findings. Pure: the clock is an argument, and missing data is never idleness."""
