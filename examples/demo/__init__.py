"""`make demo`: a wall is broken through a crash, and its lesson is recalled."""
