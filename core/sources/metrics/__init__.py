"""Reads what the metrics say of GPUs, of requests for them, and of their prices."""
