"""Use cases that open the pull request of an approved proposal and follow it to its end."""
