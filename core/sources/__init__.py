"""Reads Prometheus and Kubernetes into a snapshot. Every label dialect ends here, and nothing is written."""
