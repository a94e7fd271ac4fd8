"""The search on a prior."""
