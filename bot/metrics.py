"""Counts what this process has done, for /metrics."""

from prometheus_client import Counter, Gauge, Histogram

JOBS = Counter("gpuwaste_jobs", "Attempts at jobs, by how they ended: done, retried or given_up", ["job", "outcome"])
CLICKS = Histogram(
    "gpuwaste_click_store_seconds", "Time to store a click", buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 3)
)
CLICKS_NOT_STORED = Counter("gpuwaste_clicks_not_stored", "Clicks that were answered with 'try again'")
SLACK_CONNECTIONS = Gauge("gpuwaste_slack_connections", "The Slack app's connections, when this replica last connected")
