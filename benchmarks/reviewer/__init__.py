"""What a reviewer adds to the rules, from recorded answers."""
