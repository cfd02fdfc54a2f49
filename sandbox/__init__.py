"""A simulated GPU cluster and local stand-ins for Slack and GitHub, for the tests and the demo.

Nothing here imports the product, so the sandbox sees it only as a user's systems would.
"""
