"""Finds the one definition that is proved to be a live object's source, or says why there is none."""
