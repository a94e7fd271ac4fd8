"""A policy as an ONNX graph: raw observation in, legal action out."""

from autodo.export.check import checked_model

__all__ = ["checked_model"]
