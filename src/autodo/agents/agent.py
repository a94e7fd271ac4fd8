"""What every agent is: a frozen dataclass whose fields carry their default and their range."""

import math
import numbers
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from autodo.agents.domains import Choice, Domain, Settings, Space, Uniform
from autodo.errors import InputError
from autodo.policy.actions import Actions


def tuned(
    default: Any, domain: Domain | None = None, *, static: bool = False, least: float = 0, most: float = math.inf
) -> Any:
    """A setting, searched if it has a `domain`. It is `static` if it changes a shape or a Python branch."""
    return field(default=default, metadata={"domain": domain, "static": static, "least": least, "most": most})


@dataclass(frozen=True, kw_only=True)
class Agent:
    """An argument that is a value pins its setting; one that is a domain changes the range searched."""

    # The steps in one slice of training, in a run that uses no clock.
    stride: ClassVar[int] = 16_384
    family: ClassVar[str]

    def __new__(cls, **given: Any) -> Self:
        if unknown := sorted(set(given) - {setting.name for setting in fields(cls)}):
            known = ", ".join(setting.name for setting in fields(cls))
            raise InputError(f"{cls.__name__} has no setting {unknown[0]!r}. Its settings are: {known}.")
        agent = super().__new__(cls)
        vars(agent)["_given"] = frozenset(given)
        return agent

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def unsuitable(self, actions: Actions) -> str | None:
        """Why this agent cannot learn such actions, if it cannot."""
        return None

    def space(self) -> Space:
        """The settings left to the search."""
        given = vars(self)["_given"]
        found = {
            it.name: getattr(self, it.name) if it.name in given else it.metadata.get("domain") for it in fields(self)
        }
        return {name: domain for name, domain in found.items() if isinstance(domain, Domain)}

    def settings(self, wanted: Settings | None = None) -> Settings:
        """Every setting's value: as near to `wanted`, or else its default, as pins and ranges allow."""
        space, wanted = self.space(), wanted or {}
        return {
            it.name: space[it.name].nearest(wanted.get(it.name, it.default))
            if it.name in space
            else getattr(self, it.name)
            for it in fields(self)
        }

    def configured(self, settings: Settings) -> Self:
        return replace(self, **settings)

    def pinned(self, names: Collection[str]) -> Self:
        """The same agent with these settings, where it has them, taken out of the search."""
        given, settings = {name: getattr(self, name) for name in vars(self)["_given"]}, self.settings()
        return type(self)(**given | {name: settings[name] for name in names if name in settings})

    def traced(self) -> list[str]:
        """The settings that reach a compiled update as values, and so can change without compiling again."""
        return [it.name for it in fields(self) if isinstance(it.default, float) and not it.metadata.get("static")]

    def shape(self) -> tuple[Any, ...]:
        """Agents of one shape share one compiled program."""
        return (type(self), *(getattr(self, it.name) for it in fields(self) if it.metadata.get("static")))

    def check(self) -> None:
        """Kept out of construction, because a compiled update rebuilds the agent with tracers inside."""
        for setting in fields(self):
            given = getattr(self, setting.name)
            ends = (given.low, given.high) if isinstance(given, Uniform) else (given,)
            for value in given.options if isinstance(given, Choice) else ends:
                if wanted := _unmet(setting, value, continuous=isinstance(given, Uniform)):
                    raise InputError(f"{type(self).__name__}'s {setting.name} must be {wanted}, not {given!r}.")


def _unmet(setting: Any, value: Any, continuous: bool) -> str | None:
    default, rules = setting.default, setting.metadata
    if isinstance(default, str):
        options = getattr(rules.get("domain"), "options", (value,))
        return None if value in options else " or ".join(map(repr, options))
    if not isinstance(default, int | float):
        return None
    least, most, whole = rules.get("least", -math.inf), rules.get("most", math.inf), isinstance(default, int)
    typed = isinstance(value, numbers.Integral) and not continuous if whole else isinstance(value, numbers.Real)
    if typed and least <= value <= most and math.isfinite(value):
        return None
    bounds = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:,g}"
    return f"a whole number (or a Choice of them) {bounds}" if whole else f"a number {bounds}"
