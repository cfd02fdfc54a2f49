"""The commands that look at the whole fleet: its bill, its free room and its health."""
