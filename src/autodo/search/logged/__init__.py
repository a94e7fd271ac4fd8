"""The search on a log."""

from autodo.search.logged.course import evaluate_on_log, log_course

__all__ = ["evaluate_on_log", "log_course"]
