"""Reads who held which GPUs over a whole period, for the bill. It covers pods and nodes that have since gone."""
