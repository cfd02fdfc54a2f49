"""What `serve --listen` and `webhook` answer over HTTP."""
