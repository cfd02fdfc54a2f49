"""What `serve --listen` answers."""
