"""Reads a repository into files, and opens pull requests. It never merges, and never writes to the base."""
