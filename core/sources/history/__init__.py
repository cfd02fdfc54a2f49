"""Reads the history that a scan asks for: what each workload's GPUs did, and since when free GPUs have been free."""
