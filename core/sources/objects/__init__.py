"""Reads which pods, owners and nodes exist, from the API server or else from kube-state-metrics."""
