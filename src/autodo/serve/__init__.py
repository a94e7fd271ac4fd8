"""A policy behind HTTP."""

from autodo.serve.app import MOST_BYTES, MOST_ROWS, create_app, serve

__all__ = ["MOST_BYTES", "MOST_ROWS", "create_app", "serve"]
