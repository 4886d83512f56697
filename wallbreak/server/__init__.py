"""What Wallbreak serves over HTTP."""
