"""autodo beside its peers, on the same two cores, simulators and scoring episodes: python benchmarks/race.py [TASK ...]

The peers' curves are kept in peers/curves.json and are measured only where one is missing, or with --again. Prints
a table, draws docs/race.svg, and exits with 1 if a floor is missed.
"""

import argparse
import json
import sys
import time
from functools import partial
from pathlib import Path

import logs
from harness import afresh, header, returns_of, row
from peers import launch
from peers.launch import SEARCH, SEARCH_SECONDS
from race_tasks import OPTIMA, TASKS

import autodo

CURVES = Path(__file__).with_name("peers") / "curves.json"
PICTURE = Path(__file__).parents[1] / "docs" / "race.svg"
LOG_TASK = "inventory-log"
LIMITS = (SEARCH_SECONDS / 50, SEARCH_SECONDS / 20, SEARCH_SECONDS / 10)


def kept():
    return json.loads(CURVES.read_text())


def keep(task, curves):
    everything = kept()
    everything.setdefault(task, {}).update(curves)
    CURVES.write_text(json.dumps(everything, indent=1) + "\n")


def measure_peers(task, again):
    def ensure(name, measure):
        if again or name not in kept().get(task, {}):
            keep(task, measure())

    if task == LOG_TASK:
        return ensure("d3rlpy BC", lambda: launch.d3rlpy(logs.noisy_orders()))
    ensure(SEARCH, partial(launch.searched, task))
    ensure("SB3, tuned", partial(launch.tuned, task, kept()[task][SEARCH][-1]["settings"]))
    if task == "pendulum":
        ensure("Rejax PPO, tuned", launch.rejax)


def fitted(name, limit, seed):
    """A whole call of `fit` with default settings, as one point of autodo's curve."""
    task = TASKS["inventory" if name == LOG_TASK else name]
    problem, started = logs.noisy_orders() if name == LOG_TASK else task.make, time.monotonic()
    policy = autodo.fit(problem, time_limit=limit, seed=seed).policy
    seconds, returns = time.monotonic() - started, returns_of(policy, task.make, task.episodes)
    return {"seconds": round(seconds, 1), "score": float(returns.mean()), "agent": policy.about["agent"]}


def best_tuned(curves):
    """The name and point of the best score that any tuned peer had at any moment."""
    points = [(name, point) for name in curves.keys() - {SEARCH, "autodo"} for point in curves[name]]
    return max(points, key=lambda pair: (pair[1]["score"], -pair[1]["seconds"]))


def seconds_to(score, curve):
    return min((point["seconds"] for point in curve if point["score"] >= score), default=float("inf"))


def tabulate(everything):
    """Returns whether the floors hold."""
    header("Task", "autodo", SEARCH, "Times sooner", "Best tuned peer", "Times sooner")
    against_search, against_tuned = [], []
    for task, curves in everything.items():
        ours, (name, tuned), search_cells = curves["autodo"], best_tuned(curves), ("", "")
        if SEARCH in curves:
            score = curves[SEARCH][-1]["score"]
            against_search.append(SEARCH_SECONDS / seconds_to(score, ours))
            search_cells = f"{score:.4g}", f"{against_search[-1]:.0f}"
        against_tuned.append(tuned["seconds"] / seconds_to(tuned["score"], ours))
        scores = ", ".join(f"{point['score']:.4g} in {point['seconds']:.0f} s" for point in ours)
        peer = f"{name}: {tuned['score']:.4g} in {tuned['seconds']:.0f} s"
        row(task, scores, *search_cells, peer, f"{against_tuned[-1]:.1f}")
    return min(against_search) >= 10 and sum(ratio >= 2 for ratio in against_tuned) > len(against_tuned) / 2


def draw(everything):
    from matplotlib import pyplot, rc_context

    figure, grid = pyplot.subplots((len(everything) + 1) // 2, 2, figsize=(10, 12), layout="constrained")
    colours = {}
    for axes, (task, curves) in zip(grid.flat, everything.items()):
        for name, curve in curves.items():
            style = {"color": colours.setdefault(name, f"C{len(colours)}"), "drawstyle": "steps-post", "marker": "."}
            style |= {"color": "black", "marker": "o"} if name == "autodo" else {}
            axes.plot(*zip(*((point["seconds"], point["score"]) for point in curve)), label=name, **style)
        if task in OPTIMA:
            axes.axhline(OPTIMA[task](), color="grey", linestyle=":", label="optimum")
        # The first, untrained scores would flatten everything else.
        scores = sorted(point["score"] for curve in curves.values() for point in curve)
        low, high = scores[len(scores) // 4], max(scores[-1], OPTIMA[task]() if task in OPTIMA else scores[-1])
        axes.set(title=task, xscale="log", xlabel="seconds", xlim=(4, 700), ylim=(low, high + (high - low) / 15))
        axes.legend(fontsize="x-small")
    for axes in grid.flat[len(everything) :]:
        axes.remove()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):
        figure.savefig(PICTURE, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*TASKS, LOG_TASK], help=", ".join([*TASKS, LOG_TASK]))
    parser.add_argument("--again", action="store_true", help="measure the peers afresh, as other hardware needs")
    parser.add_argument("--limits", nargs="*", type=float, default=LIMITS, help="autodo's; none leaves its curves be")
    parser.add_argument("--seed", type=int, default=0, help="autodo's")
    options = parser.parse_args()
    for task in options.tasks:
        measure_peers(task, options.again)
        if options.limits:
            keep(task, {"autodo": [afresh(fitted, task, limit, options.seed) for limit in options.limits]})
    if raced := {task: curves for task, curves in kept().items() if "autodo" in curves}:
        draw(raced)
        sys.exit(not tabulate(raced))


if __name__ == "__main__":
    main()
