"""Beliefs about a small system: reading them, checking them, and the named ones."""
