"""Chooses an autoscaler for a service, by replaying candidate policies over the service's own demand."""
