"""Calling a user's rule, wherever it plays: in a simulator, on a log, or on a prior."""

import inspect
from collections.abc import Callable
from typing import Any

from autodo.errors import InputError, describe

Rule = Callable[..., Any]


def name_of(candidate: Any) -> str:
    return str(getattr(candidate, "__name__", type(candidate).__name__))


def declared(rule: Rule) -> set[str]:
    """Which of step, mask and info a rule asks for."""
    try:
        return {"step", "mask", "info"} & set(inspect.signature(rule).parameters)
    except (TypeError, ValueError):
        return set()


class Caller:
    """Passes a rule, or any copy of it, what it asks for. An error inside is reported under the rule's name."""

    def __init__(self, name: str, rule: Any, act: Rule) -> None:
        self._name, self._wants = name, declared(act)
        self.observes, self._resets = hasattr(rule, "observe"), hasattr(rule, "reset")
        self.keeps_state = self.observes or self._resets
        self._observed = len(inspect.signature(rule.observe).parameters) if self.observes else 0

    def reset(self, rule: Any) -> None:
        if self._resets:
            self._call(rule.reset)

    def act(self, act: Rule, observation: Any, step: int, mask: Any, info: Any) -> Any:
        offered = {"step": step, "mask": mask, "info": info}
        return self._call(act, observation, **{name: offered[name] for name in self._wants})

    def observe(self, rule: Any, before: Any, action: Any, after: Any, reward: float) -> None:
        if self._observed:
            self._call(rule.observe, *(before, action, after, reward)[: self._observed])

    def checked(self, convert: Rule, action: Any) -> Any:
        try:
            return convert(action)
        except InputError as error:
            raise InputError(f"The rule {self._name!r} gave an action that cannot be used: {error}") from None

    def _call(self, function: Rule, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            raise InputError(f"The rule {self._name!r} failed: {describe(error)}") from error
