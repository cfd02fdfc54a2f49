"""Chooses an action for each finding.

Guardrails first say which are safe, and only then do the rules or a model pick.
"""
