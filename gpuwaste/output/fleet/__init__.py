"""Prints the fleet's bill, its free room and its alerts."""
