"""Use cases that look for abuse and failing GPUs, and keep one incident for each alert."""
