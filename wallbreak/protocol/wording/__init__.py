"""All that agents and people read. It is short, and says what to do next."""
