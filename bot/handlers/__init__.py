"""What Slack sends us: record it, then acknowledge it. Nothing slow."""
