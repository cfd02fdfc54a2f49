"""Turns a snapshot into findings. It does no I/O and reads no clock, and it never takes missing data for idleness."""
