"""The rules that make findings, with one module for each way in which GPUs are wasted."""
