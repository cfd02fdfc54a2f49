"""Receives what Slack sends us. A handler records it and acknowledges it, and leaves anything slow to the worker."""
