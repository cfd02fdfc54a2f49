"""Turns values into Slack's Block Kit. It does no I/O, and whatever comes from a cluster or a repository stays text."""
