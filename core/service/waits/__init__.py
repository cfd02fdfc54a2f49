"""Use cases that record GPU jobs, forecast their waits and answer the admission webhook."""
