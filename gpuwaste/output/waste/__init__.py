"""Prints findings, explanations and plans."""
