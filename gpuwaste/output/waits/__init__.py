"""Prints queues, and the scores of the forecast of waits."""
