"""The commands that run the Slack bot, and that read or back up what it has stored."""
