"""Values to Block Kit. Pure, and whatever comes from a cluster or a repository stays text."""
