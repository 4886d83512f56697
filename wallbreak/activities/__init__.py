"""The activities: all that the workflows need from the world."""
