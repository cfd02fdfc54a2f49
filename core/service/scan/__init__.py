"""Use cases that read the cluster and change nothing: scan, explain, fit and doctor."""
