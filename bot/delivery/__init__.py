"""Makes Slack match the ledger. Every delivery can be repeated without posting anything twice."""
