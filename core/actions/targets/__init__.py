"""What actions change, as a repository has it: cullers, the GPU operator, Helm values, node pools and queues."""
