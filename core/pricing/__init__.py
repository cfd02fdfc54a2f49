"""Says what a GPU-hour costs and who says so, and how much of a saving is cash."""
