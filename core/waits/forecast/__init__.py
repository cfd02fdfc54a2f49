"""Forecasts how long a job will wait, from the jobs before it. This needs the extra `waits`."""
