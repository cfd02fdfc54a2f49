"""What is in the cluster: nodes, workloads, what the scheduler goes by, and what the GPUs did."""
