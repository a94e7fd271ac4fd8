"""The verdict, the figures behind it, and the lines that use the policy."""

import math
import shlex
from typing import Any

import numpy as np

from autodo.evaluation.estimates import FEWEST_TEST_EPISODES, Estimate
from autodo.policy.files import POLICY
from autodo.policy.names import plain
from autodo.policy.policy import Policy
from autodo.report import charts
from autodo.search.explaining.terms import figure
from autodo.search.result import DISTILLED, Result

_WORST = 0.05


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float | int):
        return figure(value) if math.isfinite(value) else ""
    return "" if value is None else str(value)


def interval(estimate: Estimate | dict[str, Any]) -> str:
    """To as many decimals as the interval's width warrants."""
    figures = list(estimate.values() if isinstance(estimate, dict) else estimate)
    mean, low, high = map(cell, figures)
    if not (low and high):
        return mean or "unknown"
    if 1e-6 < (width := figures[2] - figures[1]) < 1e12:
        mean, low, high = (f"{it:z,.{max(0, 1 - math.floor(math.log10(width)))}f}" for it in figures)
    return mean if low == high else f"{mean} ({low} to {high})"


def headline(result: Result) -> str:
    logged, name = result.summary["kind"] == "log", f"“{result.baseline.name}”"
    if result.verdict == "improves":
        how = "is estimated to beat" if logged else "beats"
        return f"The policy {how} the best baseline, {name}, by {interval(result.gain).partition(' ')[0]}."
    if result.verdict == "keep_current":
        return f"Keep {name}: the search found nothing better."
    advice = ", so change nothing yet" if logged else ""
    return f"The evidence cannot tell whether anything beats {name}{advice}."


def _policy_name(result: Result) -> str:
    imitates = result.summary["kind"] == "log" and result.verdict != "improves"
    return "Imitation of practice" if imitates else f"Policy ({result.policy.about['agent']})"


def tested(result: Result) -> dict[str, Any]:
    return charts.intervals([(_policy_name(result), result.score, "policy"), (*result.baseline, "baseline")])


def validated(result: Result) -> dict[str, Any]:
    """The best trial beside every baseline and the tree."""
    best, rows = result.trials[0].id if result.trials else None, []
    for row in result.leaderboard.iter_rows(named=True):
        if row["trial"] in (None, best) and row["score"] is not None:
            name, role = row["agent"], "baseline"
            if row["trial"] is not None or row["origin"] == DISTILLED:
                name, role = ("The policy's rules" if row["trial"] is None else f"Best trial ({name})"), "policy"
            score, margin = row["score"], math.inf if row["margin"] is None else row["margin"]
            rows.append((name, Estimate(score, score - margin, score + margin), role))
    return charts.intervals(rows)


def cost_of_rules(result: Result) -> str | None:
    if not (cost := result.explanation.get("cost")):
        return None
    if cost["mean"] >= 0:
        return f"Following the rules instead costs {interval(cost)} on validation."
    mean, low, high = (None if it is None else -it for it in cost.values())
    gain = interval({"mean": mean, "low": high, "high": low})
    return f"The rules scored {gain} more than the policy on validation."


def usage(result: Result) -> dict[str, list[str]]:
    """Lines to copy. Whatever came from the user is quoted for the language that will read it."""
    path = str(result.out / POLICY) if result.out else POLICY
    python = ["import autodo", *([] if result.out else [f"result.policy.save({path!r})"])]
    python.append(f"policy = autodo.load_policy({path!r})")
    file = shlex.quote(f"./{path}" if path.startswith("-") else path)
    if not isinstance(result.policy, Policy):
        python += ["action = policy.act(state)", "policy.observe(state, action, next_state)"]
        return {"python": python, "shell": [f"autodo serve {file}"]}
    policy, example = result.policy, result.explanation.get("example")
    observation, mask = "observation", ", mask=mask" if policy.needs_mask else ""
    if example:
        observation = repr(plain(policy.inputs.observations.values(np.array([example["row"]]))[0], _tidy))
        if policy.needs_mask:
            mask = f", mask={plain(policy.inputs.actions.mask_values(np.array([example['mask']]))[0])!r}"
    if policy.needs_step or policy.inputs.history > 1:
        python += ["episode = policy.start()  # anew for each episode", f"action = episode.act({observation}{mask})"]
    else:
        python.append(f"action = policy.act({observation}{mask})")
    table = [f"autodo act {file} today.csv"] if result.summary["kind"] == "log" else []
    return {"python": python, "shell": [*table, f"autodo serve {file}", f"autodo export {file}"]}


def _tidy(number: float) -> float:
    """The shortest spelling that is the same in float32, as logs and networks hold it."""
    return float(str(np.float32(number)))


def spread(result: Result) -> dict[str, Any] | None:
    """A log shows outcomes for practice alone: the policy's terms are an estimator's, and no one's returns."""
    samples = {} if result.summary["kind"] == "log" else {_policy_name(result): result.evidence.get("returns")}
    name = "Logged practice" if result.summary["kind"] == "log" else result.baseline.name
    samples[name] = result.evidence.get("baseline_returns")
    if not (known := {name: values for name, values in samples.items() if values and np.isfinite(values).all()}):
        return None
    rows = []
    for name, values in known.items():
        worst = np.sort(values)[: math.ceil(_WORST * len(values))]
        rows.append((name, len(values), np.median(values), worst.mean(), worst[0]))
    return {
        "chart": charts.histogram(known, "Return of an episode"),
        "header": ("", "Episodes", "Median", "Worst 5%", "Worst"),
        "rows": rows,
    }


def estimators(result: Result) -> dict[str, Any] | None:
    if not (listed := result.evidence.get("estimators")):
        return None

    def estimate_of(it: dict[str, Any]) -> Estimate:
        unknown = {"mean": math.nan, "low": -math.inf, "high": math.inf}
        return Estimate(*(otherwise if it.get(end) is None else it[end] for end, otherwise in unknown.items()))

    def role(it: dict[str, Any]) -> str:
        episodes = it.get("effective_episodes")
        return "doubtful" if episodes is not None and episodes < FEWEST_TEST_EPISODES else "policy"

    rows = [(it["name"], estimate_of(it), role(it)) for it in listed]
    return {
        "chart": charts.intervals([*rows, (*result.baseline, "baseline")]),
        "header": ("Estimator", "Effective episodes", "Note"),
        "rows": [(it["name"], it.get("effective_episodes"), it.get("note")) for it in listed],
    }
