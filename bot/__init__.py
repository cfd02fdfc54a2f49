"""The Slack side: what people see, and what happens when they click."""
