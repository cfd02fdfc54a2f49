"""Looks at the fleet as a whole: who was given which GPU-hours, what would fit, and what looks wrong."""
