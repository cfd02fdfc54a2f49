"""Keeps in Redis what must outlive the process: offers, decisions, messages, the work streams and a cache."""
