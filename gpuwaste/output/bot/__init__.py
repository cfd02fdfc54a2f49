"""Prints what the bot would send, and what people have decided."""
