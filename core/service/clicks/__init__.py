"""Use cases that record what people ask for in Slack: Approve, Snooze, Keep, Undo and commands."""
