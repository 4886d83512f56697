"""The release pipeline's activities, its agents' tools, and the inverses that take their effects back."""
