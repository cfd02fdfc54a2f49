"""Reads Prometheus and Kubernetes into a snapshot. It writes nothing, and no vendor's names get past it."""
