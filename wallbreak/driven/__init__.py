"""`wallbreak run`: the launcher, and the commands that it runs."""
