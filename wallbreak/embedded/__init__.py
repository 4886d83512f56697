"""The embedded way: an activity interceptor is the edge, with a companion assignment for each workflow."""
