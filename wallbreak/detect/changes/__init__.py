"""Works out what a call would write."""
