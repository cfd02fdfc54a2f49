"""The answers to the /gpuwaste command."""
