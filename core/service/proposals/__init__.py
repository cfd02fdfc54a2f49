"""Use cases that turn findings into proposals, for Slack cards, a dry run or a local checkout."""
