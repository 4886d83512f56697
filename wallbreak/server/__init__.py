"""What Wallbreak serves: the gateway and the console."""
