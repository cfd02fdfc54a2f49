"""What is done about findings: proposals, their life on a Slack card, and what people decide."""
