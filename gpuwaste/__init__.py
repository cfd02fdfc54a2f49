"""The command, its settings, and the wiring that builds every client."""
