"""What a scan concludes: findings, their prices, and the explanation of one workload."""
