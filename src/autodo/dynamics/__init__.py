"""Learnt models of a simulator or a log."""
