"""The use cases. Each reads, computes with the pure folders, and then commits in one short transaction."""
