"""What the GPUs did, from a Prometheus-compatible store."""
