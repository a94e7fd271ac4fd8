"""Agents that learn by acting in a simulator, one file an algorithm."""
