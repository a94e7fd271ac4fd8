"""Pipelines that train in a learnt model, for simulators and for logs."""
