"""The commands about how long jobs wait for GPUs."""
