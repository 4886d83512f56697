"""What the adapters for agent frameworks share, and their inner parts."""
