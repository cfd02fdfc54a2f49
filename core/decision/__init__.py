"""Guardrails say which actions are safe for a finding; only then is one chosen."""
