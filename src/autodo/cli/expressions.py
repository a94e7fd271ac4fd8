"""Option values such as `PPO(gamma=0.9, width=Choice(32, 64))`, read without evaluating any code."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from autodo.errors import InputError, describe
from autodo.problems.user_code import load_named

_CALL = re.compile(r"(?P<name>[^(]+?)\s*(?P<arguments>\(.*\))?\s*", re.DOTALL)


def literal(text: str) -> Any:
    """A number, list or other Python literal; true and false in any case; anything else is text."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
    except (ValueError, TypeError, SyntaxError):
        return text


def keywords(pairs: list[str]) -> dict[str, Any]:
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"--arg takes NAME=VALUE, not {pair!r}.")
    return {name: literal(value) for name, value in (pair.split("=", 1) for pair in pairs)}


def callables() -> dict[str, Any]:
    """What an option's value may call."""
    from autodo.agents import BAYES, OFFLINE, REGISTRY, Choice, LogUniform, Uniform, bayes
    from autodo.search import LDS, TPE, Nested, Random

    parts = (bayes.Formula, Choice, LogUniform, Uniform, LDS, TPE, Random, Nested)
    return REGISTRY | OFFLINE | BAYES | {kind.__name__.lower(): kind for kind in parts}


def listed(texts: list[str] | None) -> list[str]:
    """A repeatable option's values, each of which may hold several names between commas."""
    return [name.strip() for text in texts or () for name in ([text] if "(" in text else text.split(","))]


def build(text: str, known: Mapping[str, Any]) -> Any:
    """A name, "file.py:Name" or "module:Name", called with any arguments that follow it."""
    if not (match := _CALL.fullmatch(text)):
        raise InputError(f"Cannot read {text!r}. Write a name, then any arguments in brackets.")
    name, arguments = match["name"], match["arguments"]
    if ":" not in name and not arguments:
        return name
    target = load_named(name) if ":" in name else _known(name, known)
    if not arguments and not isinstance(target, type):
        return target
    try:
        call = ast.parse(f"_{arguments or '()'}", mode="eval").body
        return _call(target, call, known)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot build {text}: {describe(error)}") from error


def _known(name: str, known: Mapping[str, Any]) -> Any:
    if name.lower() not in known:
        raise InputError(f"{name!r} is not known here. Write file.py:Name, or one of: {', '.join(known)}.")
    return known[name.lower()]


def _call(target: Any, call: Any, known: Mapping[str, Any]) -> Any:
    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            return _call(_known(node.func.id, known), node, known)
        return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)

    return target(*map(value, call.args), **{keyword.arg: value(keyword.value) for keyword in call.keywords})
