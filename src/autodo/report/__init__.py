"""A result as one self-contained page, with no script and nothing to fetch."""

from functools import cache
from typing import Any

import jinja2

import autodo
from autodo.report import charts, search, summary
from autodo.search.explaining.terms import percent
from autodo.search.result import Result


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": summary.cell, "percent": percent, "interval": summary.interval}
    return environment


def _first_screen(result: Result) -> dict[str, Any]:
    return {"result": result, "headline": summary.headline(result), "tested": summary.tested(result)}


def page(result: Result) -> str:
    return (
        _templates()
        .get_template("page.html")
        .render(
            _first_screen(result),
            version=autodo.__version__,
            gain=charts.intervals([("Winner's gain", result.gain, "policy")], through_zero=True),
            validated=summary.validated(result),
            usage=summary.usage(result),
            cost=summary.cost_of_rules(result),
            spread=summary.spread(result),
            estimators=summary.estimators(result),
            responses=charts.responses(result.explanation.get("responses", [])),
            progress=search.progress(result),
            curves=search.learning_curves(result),
            agents=search.agents(result),
            settings=search.settings_that_mattered(result),
            models=search.models(result),
            failures=search.failures(result),
            leaderboard=search.leaderboard(result),
        )
    )


def card(result: Result) -> str:
    """The verdict and its figures, for a notebook."""
    return (
        _templates().get_template("card.html").render(_first_screen(result), leaderboard=search.leaderboard(result, 5))
    )
