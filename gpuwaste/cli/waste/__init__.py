"""The commands that find waste and show the edits that would end it."""
