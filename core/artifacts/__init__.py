"""Turns a remedy into changed lines in a repository, or into the reason why there are none.

It runs nothing from a repository, and never writes a file out anew: it only replaces the spans that change.
"""
