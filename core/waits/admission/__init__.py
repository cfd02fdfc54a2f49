"""Decides whether the admission webhook warns of, denies or lets through new GPU work."""
