"""Measurements of the installed command on simulated clusters. They report figures, and test nothing."""
