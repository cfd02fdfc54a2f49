"""Everything that does not depend on Slack: from metrics to findings to pull requests."""
