"""One module a use case. They only put the other folders in order, and never call Slack."""
