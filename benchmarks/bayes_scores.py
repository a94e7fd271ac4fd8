"""Scores of the Bayesian agents beside independent measurements and the thesis's tables. None depends on the clock.

python benchmarks/bayes_scores.py [large] [accurate] [inaccurate] [deeper] [tuned] [--names GC,GDL] [--full]
"""

import argparse

from harness import header, row

import autodo
from autodo.agents import Choice, bayes
from autodo.clock import Deadline
from autodo.evaluation.bayes import Arena
from autodo.evaluation.estimates import estimate
from autodo.tournament.tables import with_margin

NAMES = ("GC", "GDL", "Grid")
# Means and 95% half-widths on each of NAMES, measured with other code than ours or BBRL's.
LARGE_SAMPLES = {
    "Oracle": (None, "", [(73.10, 0.19), (3.542, 0.006), (10.76, 0.06)]),
    "Random": (bayes.Random(), "", [(31.69, 0.04), (2.756, 0.005), (0.206, 0.003)]),
    "Always action 0": (bayes.Formula(formula="ACTION OPP"), "", [(34.20, 0.10), (2.688, 0.008), (0, 0)]),
    "Greedy, accurate": (bayes.EGreedy(), "", [(41.76, 0.23), (3.033, 0.012), (6.64, 0.11)]),
    "Greedy, inaccurate": (bayes.EGreedy(), "U", [(37.94, 0.28), (2.851, 0.012), (0.57, 0.05)]),
    "BEB, beta 2.5": (bayes.BEB(beta=2.5), "", [(42.45, 0.25), None, None]),
}
# Castronovo's thesis (2017), 500 MDPs: the accurate case on each of NAMES, then the inaccurate.
PUBLISHED = {
    "Random": [(31.12, 0.90), (2.79, 0.07), (0.22, 0.06), (31.67, 1.05), (2.76, 0.08), (0.23, 0.06)],
    "e-Greedy": [(40.62, 1.55), (3.05, 0.07), (6.90, 0.31), (37.69, 1.75), (2.88, 0.07), (0.63, 0.09)],
    "Soft-max": [(34.73, 1.74), (2.79, 0.10), (0.00, 0.00), (34.75, 1.64), (2.76, 0.10), (0.00, 0.00)],
    "BAMCP": [(35.56, 1.27), (3.11, 0.07), (6.43, 0.30), (33.87, 1.26), (2.85, 0.07), (0.51, 0.09)],
    "BFS3": [(39.84, 1.74), (2.90, 0.07), (3.46, 0.23), (36.87, 1.82), (2.85, 0.07), (0.42, 0.09)],
    "SBOSS": [(35.90, 1.89), (2.81, 0.10), (4.50, 0.33), (38.77, 1.89), (2.86, 0.07), (0.29, 0.07)],
    "BEB": [(41.72, 1.63), (3.09, 0.07), (6.76, 0.30), (38.34, 1.62), (2.88, 0.07), (0.29, 0.05)],
    "OPPS-DS": [(42.47, 1.91), (3.10, 0.07), (7.03, 0.30), (39.29, 1.71), (2.99, 0.08), (1.09, 0.17)],
    "ANN-BRL (Q)": [(42.01, 1.80), (3.11, 0.08), (6.15, 0.31), (38.76, 1.71), (2.92, 0.07), (4.29, 0.22)],
    "ANN-BRL (C)": [(35.95, 1.90), (2.81, 0.09), (4.09, 0.31), (36.30, 1.82), (2.84, 0.08), (0.91, 0.15)],
}


def beside(ours, theirs):
    """Marked where the two intervals do not meet."""
    if theirs is None:
        return with_margin(ours)
    apart = abs(ours.mean - theirs[0]) > ours.high - ours.mean + theirs[1]
    return f"{with_margin(ours)} ({theirs[0]:g} ± {theirs[1]:g}){' †' * apart}"


def large(options):
    header("Ours (reference)", *options.names)
    for title, (agent, prefix, references) in LARGE_SAMPLES.items():
        cells = []
        for name in options.names:
            truth, mdps = autodo.Prior.named(name), (20_000 if name == "Grid" else 50_000) * (5 if options.full else 1)
            if agent is None:
                score = estimate(Arena.of(truth).optimal_values(0, 0, mdps))
            else:
                score = autodo.evaluate(agent.policy(prefix + name), truth, mdps)
            cells.append(beside(score, references[NAMES.index(name)]))
        row(title, *cells)


def fields(full):
    """Groups of agents, each with its numbers of test and tuning MDPs and any shorter horizon."""
    quick = {"Random": "random", "e-Greedy": "egreedy", "Soft-max": "softmax", "BEB": "beb"}
    networks = {"weak": "network", "least_epsilon": 0.0, "width": Choice(10, 25, 50) if full else 25}
    trained = {
        "OPPS-DS": bayes.OPPSDS(size=Choice(2, 3, 4, 5), tries=Choice(2500, 10_000, 100_000))
        if full
        else bayes.OPPSDS(size=Choice(2, 3, 4), tries=10_000),
        "ANN-BRL (Q)": bayes.ANNBRL(features="q", **networks),
        "ANN-BRL (C)": bayes.ANNBRL(features="counters", **networks),
        "ANN-BRL (Q), random lessons": bayes.ANNBRL(features="q", **networks | {"least_epsilon": 1.0}),
    }
    if full:
        trees = {"simulations": Choice(500, 1250, 2500), "depth": Choice(15, 25, 50)}
        slow = {
            "SBOSS": "sboss",
            "BAMCP": bayes.BAMCP(**trees),
            "BFS3": bayes.BFS3(**trees, branching=Choice(2, 5, 15)),
        }
        return [(quick | trained, 10_000, 5000, None), (slow, 500, 500, None)]
    trees = {
        "BAMCP": bayes.BAMCP(simulations=500, depth=15),
        "BFS3": bayes.BFS3(simulations=150, branching=15, depth=15),
    }
    sboss = {"SBOSS": bayes.SBOSS(epsilon=Choice(1.0, 0.02), delta=Choice(1.0, 5.0))}
    # What follows step 100 is 0.6% of a return, and most of the cost.
    return [(quick, 1000, 1000, None), (trained, 500, 200, None), (sboss, 300, 100, 100), (trees, 100, 1, 100)]


def published(options, prefix):
    """Settings are tuned on the test distribution, as they were for the thesis, but on other MDPs."""
    found = {}
    for name in options.names:
        for agents, mdps, tuning, horizon in fields(options.full):
            if not (agents := {title: it for title, it in agents.items() if title.startswith(options.agents)}):
                continue
            sizes = {"mdps": mdps, "tuning_mdps": tuning, "workers": options.workers}
            truth = autodo.Prior.named(name, horizon=horizon)
            result = autodo.benchmark(prefix + name, truth, agents=agents, tune_on="test", **sizes)
            found |= {(record.algorithm, name): record for record in result.best()}
    header("Ours (published)", *options.names, "Our settings")
    for title in sorted({title for title, _ in found}, key=lambda it: (list(PUBLISHED).index(it.split(",")[0]), it)):
        theirs = PUBLISHED[title.split(",")[0]]
        cells = [beside(found[title, it].score, theirs[NAMES.index(it) + 3 * len(prefix)]) for it in options.names]
        row(title, *cells, " / ".join(found[title, name].description for name in options.names))


def deeper(options):
    """The tree searches on Grid with more simulations, as a gap to greedy on the same MDPs, cut at 60 steps."""
    arena = Arena.of(autodo.Prior.named("Grid", horizon=60))

    def steadied(agent):
        return arena.player(agent.strategy(bayes.Study.of(arena, 0))).play(0, 0, 40, 60, True, Deadline())

    header("Agent", "Gap to greedy on Grid")
    for agent in (
        *(bayes.BAMCP(simulations=count, depth=25) for count in (500, 5000)),
        *(bayes.BFS3(simulations=count, branching=15) for count in (150, 1250)),
    ):
        row(agent, with_margin(estimate(steadied(agent) - steadied(bayes.EGreedy()))))


def tuned(options):
    """The inaccurate case for agents that may weaken their prior."""
    agents = {
        "BEB with a strength": bayes.BEB(beta=Choice(0.0, 2.0, 8.0), strength=Choice(0.004, 0.02, 0.2, 1.0)),
        "OPPS-CS": bayes.OPPSCS(features="posterior", tries=1_000_000 if options.full else 150_000),
    }
    header("Agent", "Tuned on", *options.names)
    for tune_on in ("test", "prior"):
        sizes = {"mdps": 10_000, "tuning_mdps": 1000, "workers": options.workers}
        # Every configuration is tested, so the grid is narrowed on fewer MDPs first.
        found = {}
        for name in options.names:
            case = {"prior": f"U{name}", "test": name, "tune_on": tune_on}
            (best,) = autodo.benchmark(**case, agents=agents["BEB with a strength"], **sizes | {"mdps": 30}).best()
            chosen = agents | {"BEB with a strength": bayes.BEB(**best.settings)}
            found |= {(it.algorithm, name): it for it in autodo.benchmark(**case, agents=chosen, **sizes).best()}
        for title in agents:
            row(title, tune_on, *(with_margin(found[title, name].score) for name in options.names))


if __name__ == "__main__":
    parts = {
        "large": large,
        "accurate": lambda options: published(options, ""),
        "inaccurate": lambda options: published(options, "U"),
        "deeper": deeper,
        "tuned": tuned,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--names", type=lambda text: text.split(","), default=NAMES)
    parser.add_argument("--agents", type=lambda text: tuple(text.split(",")), default="", help="such as BEB,ANN")
    parser.add_argument("--full", action="store_true", help="wider grids and more MDPs: many hours on one core")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
        print()
