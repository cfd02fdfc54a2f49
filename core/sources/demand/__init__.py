"""Reads what is asked of each service, through the very queries that an autoscaler for it would run."""
