"""The warnings to notebooks' owners, and the list from which a hub's culler stops their servers."""
