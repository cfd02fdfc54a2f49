"""Asks a Prometheus-compatible store, in parts that it can bear. Nothing here knows what the metrics mean."""
