"""Writes reference.md from the code: `make reference`."""

import inspect
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import typer

import autodo
from autodo.agents import BAYES, OFFLINE, REGISTRY
from autodo.cli import app
from autodo.policy.adaptive import AdaptiveEpisode
from autodo.policy.policy import Episode

PAGE = Path(__file__).with_suffix(".md")
# Public for the sake of other layers, and of no use to a caller.
INTERNAL = {"act_rows", "check", "checked_decision", "checked_mask", "decide", "fingerprint", "from_parts", "of"}
INTERNAL |= {"mask_columns", "numbered_like", "read_alike", "to_bytes", "build", "build_vector", "has_vector"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def call(name, function):
    """Without annotations, whose spelling varies with the versions of Python and NumPy."""
    parameters = inspect.signature(function).parameters.values()
    bare = [it.replace(annotation=it.empty) for it in parameters if it.name not in ("self", "cls")]
    return f"`{name}{inspect.Signature(bare)}`"


def own_doc(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if re.fullmatch(r"\w+\(.*\)", text, re.DOTALL) else text


def library():
    classes = [Episode, AdaptiveEpisode]
    things = [getattr(autodo, name) for name in sorted(autodo.__all__)]
    for thing in sorted(things, key=inspect.isclass) + classes:
        yield f"### {thing.__name__}"
        built_by_users = "__init__" in vars(thing) and not is_dataclass(thing) and thing not in classes
        if inspect.isfunction(thing) or built_by_users:
            yield call(f"autodo.{thing.__name__}", thing)
        yield own_doc(thing)
        if inspect.isclass(thing):
            names = getattr(thing, "_fields", [it.name for it in fields(thing)] if thing is autodo.Result else [])
            yield "Fields: " + ", ".join(f"`{name}`" for name in names) + "." if names else ""
            yield table(["Member", "Meaning"], rows) if (rows := list(members(thing))) else ""


def members(kind):
    for name, member in vars(kind).items():
        function = getattr(member, "__func__", None) or getattr(member, "fget", member)
        if inspect.isfunction(function) and not name.startswith("_") and name not in INTERNAL:
            owner = f"{kind.__name__}." if isinstance(member, classmethod) else ""
            shown = f"`{name}`" if isinstance(member, property) else call(owner + name, function)
            yield shown, " ".join(own_doc(function).split())


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [it for it in command.params if it.param_type_name == "argument"]
        yield f"### autodo {name}"
        yield f"`{' '.join(['autodo', name, *(it.name.upper() for it in arguments)])}`"
        yield inspect.cleandoc(command.help or "")
        rows = [
            (
                f"`{it.name.upper() if it in arguments else ', '.join(it.opts)}`",
                "required" if it.required else "" if it.default is None or it.default is False else f"`{it.default}`",
                it.help or "",
            )
            for it in command.params
        ]
        yield table(["Option", "Default", "Meaning"], rows)


def agents():
    for problem, registry in (("a simulator", REGISTRY), ("a log", OFFLINE), ("a prior", BAYES)):
        yield f"## Agents for {problem}"
        for name, kind in registry.items():
            yield f"### {name}"
            yield own_doc(kind).partition("\n\n")[0]
            agent = kind()
            rows = [(f"`{it}`", default, agent.space().get(it, "")) for it, default in agent.settings().items()]
            yield table(["Setting", "Default", "Searched"], rows) if rows else "It has no settings."


def page():
    parts = [
        "# Reference",
        "Generated from the code by `make reference`.",
        "## Library",
        *library(),
        "## Commands",
        *commands(),
        *agents(),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
