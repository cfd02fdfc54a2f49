"""The types about the fleet as a whole: alerts, the GPU bill, and how long jobs wait."""
