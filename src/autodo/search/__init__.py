"""The search: strategies, the journal, workers and the result."""

from autodo.search.nested import Nested
from autodo.search.searchers import LDS, TPE, History, Random, Searcher

__all__ = ["LDS", "TPE", "History", "Nested", "Random", "Searcher"]
