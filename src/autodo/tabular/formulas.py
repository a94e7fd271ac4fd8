"""Formulas that score an action, written in postfix: "X0 2 BONUS MUL2 ADD2" is X0 + 2 * BONUS."""

import hashlib
import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.storage import Array

# Q-values under the posterior mean, under "nothing moves", and under "anything can happen", each after what was seen.
Q_VALUES = ("X0", "X1", "X2")
OF_POSTERIOR = ("BONUS", "SPREAD", "LESSON")
VARIABLES = (*Q_VALUES, *OF_POSTERIOR, "PAYS", "ACTION")
UNARY: dict[str, tuple[Callable[..., Array], str]] = {
    "ABS": (np.abs, "abs({})"),
    "LN": (np.log, "ln({})"),
    "SQRT": (np.sqrt, "sqrt({})"),
    "INV": (np.reciprocal, "(1 / {})"),
    "OPP": (np.negative, "(-{})"),
}
BINARY: dict[str, tuple[Callable[..., Array], str]] = {
    "ADD2": (np.add, "({} + {})"),
    "SUB": (np.subtract, "({} - {})"),
    "MUL2": (np.multiply, "({} * {})"),
    "DIV": (np.divide, "({} / {})"),
    "MIN2": (np.minimum, "min({}, {})"),
    "MAX2": (np.maximum, "max({}, {})"),
}
TOKENS = (*VARIABLES, "NUMBER", *UNARY, *BINARY)
MOST_TOKENS = 1000
_POINTS = 1000


def tokens_of(formula: Any) -> list[str]:
    """The tokens of a formula that is well formed."""
    tokens, depth = formula.split() if isinstance(formula, str) else [], 0
    if not 0 < len(tokens) <= MOST_TOKENS:
        raise InputError(f"A formula is 1 to {MOST_TOKENS} postfix tokens, such as 'X0 X2 MAX2', not {formula!r:.80}.")
    for place, token in enumerate(tokens, 1):
        operands = 1 if token in UNARY else 2 if token in BINARY else 0
        if not operands and token not in VARIABLES and not _is_number(token):
            known = ", ".join((*VARIABLES, *UNARY, *BINARY))
            raise InputError(f"Token {place} of the formula, {token!r:.40}, is not a number or one of {known}.")
        if depth < operands:
            raise InputError(f"Token {place} of the formula, {token}, must come after its operands.")
        depth += 1 - operands
    if depth > 1:
        raise InputError(f"The formula {formula!r:.80} leaves {depth} values. Join them with an operator such as ADD2.")
    return tokens


def _is_number(token: str) -> bool:
    try:
        return math.isfinite(float(token))
    except ValueError:
        return False


def models_in(formula: str) -> list[str]:
    """The count models that must be kept and solved for it."""
    tokens = {"X0" if token in OF_POSTERIOR else token for token in formula.split()}
    return [name for name in Q_VALUES if name in tokens]


def readable(formula: str) -> str:
    stack: list[str] = []
    for token in tokens_of(formula):
        if token in BINARY:
            right, left = stack.pop(), stack.pop()
            if token == "ADD2":
                left, right = _bare(left), _bare(right)
            stack.append(BINARY[token][1].format(left, right))
        else:
            stack.append(UNARY[token][1].format(stack.pop()) if token in UNARY else token)
    return _bare(stack[0]).replace("+ -", "- ")


def _bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") else text


@cache
def distinct_formulas(size: int) -> tuple[str, ...]:
    """The shortest formula of the three Q-values for each way of ranking random points, up to `size` tokens."""
    points = np.random.default_rng(0).uniform(-100, 100, (len(Q_VALUES), _POINTS))
    by_size: dict[int, list[tuple[str, Array]]] = {}
    classes: dict[bytes, str] = {}
    with np.errstate(all="ignore"):
        for length in range(1, size + 1):
            by_size[length], seen = [], set()
            for formula, values in _built_from(by_size, length) if length > 1 else zip(Q_VALUES, points):
                # Formulas of equal values are interchangeable inside longer ones; those that merely rank alike are not.
                if np.isfinite(values).all() and (digest := _digest(values)) not in seen:
                    seen.add(digest)
                    classes.setdefault(_digest(np.argsort(values, kind="stable")), formula)
                    if length < size:
                        by_size[length].append((formula, values))
    return tuple(classes.values())


def _digest(array: Array) -> bytes:
    return hashlib.sha1(array.tobytes(), usedforsecurity=False).digest()


def _built_from(shorter: dict[int, list[tuple[str, Array]]], length: int) -> Iterator[tuple[str, Array]]:
    for (operand, values), (token, (function, _)) in product(shorter[length - 1], UNARY.items()):
        yield f"{operand} {token}", function(values)
    for split in range(1, length - 1):
        for (left, ours), (right, theirs) in product(shorter[split], shorter[length - 1 - split]):
            for token, (function, _) in BINARY.items():
                yield f"{left} {right} {token}", function(ours, theirs)
