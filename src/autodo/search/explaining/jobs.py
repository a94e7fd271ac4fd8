"""After the test: describe the policy that ships, distil it into a small tree, and score that on validation."""

import base64
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.clock import Deadline, now, watchdog
from autodo.errors import OutOfTime
from autodo.policy.bodies import Forest
from autodo.policy.files import policy_from_bytes
from autodo.policy.policy import Policy
from autodo.search.course import Bench, Call, Sample
from autodo.search.driver import run_jobs
from autodo.search.explaining.adaptive import DescribeAdaptive
from autodo.search.explaining.probes import Probes, agreement, decided, departures, first_episode, some_of
from autodo.search.explaining.terms import Term, say_action, say_actions, terms_of
from autodo.search.explaining.tree import Tree, distil
from autodo.search.host import Host
from autodo.search.schedule import Costs
from autodo.search.trials import Failure, Outcome
from autodo.storage import Array

_MOST_DECISIONS = 4000
_MOST_CELLS = 4_000_000
_LISTED_INPUTS, _ASKED_INPUTS, _SHOWN_INPUTS = 12, 12, 4
_LONGEST_EXAMPLE = 64
_LESSONS = 8
# For a reply to travel back.
_RETURN_SECONDS = 0.05
# An adaptive policy's kernels are compiled when one first acts on a machine.
_COMPILING_SECONDS = 1.5
NO_TIME = "There was no time left for it. Call fit on the same folder again, or give a longer time limit."


def seconds_to_reserve(time_limit: float, costs: Costs, kind: str) -> float:
    least = _COMPILING_SECONDS if kind == "prior" else 0.25
    return min(min(max(0.015 * time_limit, least), 10) + 3 * costs.scoring, 0.06 * time_limit)


@dataclass(frozen=True)
class Describe:
    """Answers with plain JSON and the tree's policy file. What time does not allow is left out."""

    bench: Bench
    policy: bytes
    logged: bool
    time_left: float
    patience: float

    def run(self, host: Host) -> tuple[dict[str, Any], bytes | None]:
        watchdog.start(self.patience)
        deadline, policy = Deadline(self.time_left), policy_from_bytes(self.policy)
        found: dict[str, Any] = {}
        simple = None
        with suppress(OutOfTime):
            whole = self.bench.sample(host, policy, Deadline(deadline.left / 3))
            found["example"] = _example(policy, whole)
            sample = some_of(whole, _rows_for(policy))
            probes = Probes(policy, sample, deadline)
            importance = probes.importance()
            terms = [term for term, _ in importance[:_ASKED_INPUTS]]
            found["decisions"] = len(sample.situations)
            found["importance"] = [(term.name, share) for term, share in importance[:_LISTED_INPUTS]]
            shown = [*terms, *(it for it in terms_of(policy.inputs)[:_SHOWN_INPUTS] if it not in terms)][:_SHOWN_INPUTS]
            found["episode"] = first_episode(policy, whole, shown, self.logged)
            taken = decided(policy, sample.situations, sample.mask)
            if self.logged:
                found["departures"] = departures(policy, sample, taken, terms or shown)
            if policy.mode == "sampled":
                # Many draws for each decision, or the tree would learn the luck of a few.
                sample = some_of(sample, _rows_for(policy), repeated=True)
                taken = decided(policy, sample.situations, sample.mask)
            if policy.mode != "uniform":
                tree, simple = self._distilled(host, policy, sample, taken, terms, deadline)
                found["rules"] = _rules(tree, simple, sample.situations)
                found["agreement"] = agreement(policy, taken, decided(simple, sample.situations, sample.mask))
            found["responses"] = []
            found["responses"].extend(filter(None, map(probes.response, terms[:_SHOWN_INPUTS])))
        return found, simple.to_bytes() if simple else None

    def _distilled(
        self, host: Host, policy: Policy, sample: Sample, taken: Array, terms: list[Term], deadline: Deadline
    ) -> tuple[Tree, Policy]:
        """A tree strays where the policy never goes, and is taught what to do there (Ross et al., 2011)."""
        situations, lessons = sample.situations, Deadline(deadline.left / 2)
        latest, tried = distil(policy, terms, situations, taken), []
        rounds = 0 if self.logged or not terms else _LESSONS if self.time_left < math.inf else 1
        with suppress(OutOfTime):
            for _ in range(rounds):
                played = self.bench.sample(host, latest[1], lessons)
                lessons.check()
                tried.append((played.rewards.sum() / np.sum(played.situations[:, -1] == 0), latest))
                more = some_of(played, _rows_for(policy) // 3)
                situations = np.vstack([situations, more.situations])
                taken = np.vstack([taken, decided(policy, more.situations, more.mask)])
                latest = distil(policy, terms, situations, taken)
        return max(tried, key=lambda entry: entry[0])[1] if len(tried) > 1 else latest


@dataclass(frozen=True)
class ScoreTree:
    bench: Bench
    policy: bytes
    time_left: float
    patience: float

    def run(self, host: Host) -> Outcome | None:
        watchdog.start(self.patience)
        with suppress(OutOfTime):
            return self.bench.score(host, policy_from_bytes(self.policy), Deadline(self.time_left))
        return None


def _rows_for(policy: Policy) -> int:
    return min(_MOST_DECISIONS, _MOST_CELLS // (policy.inputs.features + policy.inputs.actions.outputs))


def _example(policy: Policy, sample: Sample) -> dict[str, Any] | None:
    """A first decision that can be shown as code, unless it is too long to read."""
    inputs = policy.inputs
    if inputs.observations.size + policy.needs_mask * inputs.actions.options > _LONGEST_EXAMPLE:
        return None
    mask = sample.mask[0].astype(int).tolist() if policy.needs_mask and sample.mask is not None else None
    return {"row": sample.situations[0, : inputs.observations.size].tolist(), "mask": mask}


def _rules(tree: Tree, simple: Policy, situations: Array) -> list[dict[str, Any]]:
    actions, body = simple.inputs.actions, simple.body
    assert isinstance(body, Forest)
    reached = body.leaves(simple.inputs.encode(situations, simple.scaling))[:, 0]
    rules = []
    for at in tree.leaves():
        outputs = body.values[at : at + 1]
        if simple.mode == "sampled":
            draws = outputs + simple.spread * actions.noise(np.random.default_rng(0), 20_000 // actions.outputs + 100)
            then = say_actions(actions, actions.rows(actions.choose(draws, None)))
        else:
            then = say_action(actions, actions.rows(actions.choose(outputs, None))[0])
        rules.append({"when": tree.nodes[at].conditions, "then": then, "share": (reached == at).mean()})
    return rules


def explain(call: Call, bench: Bench | None, policy: bytes, end: float, patience: float) -> dict[str, Any]:
    """What the journal keeps under "explanation". Its "missing" says why a part is absent."""
    summary = call.journal.fact("summary")
    if bench is None and summary["kind"] != "prior":
        return {}

    def answer(job: Any) -> Any:
        # A job of the test may still be under way, and its reply must not be taken for this one's.
        call.pool.cancel_all()
        return run_jobs(call.pool, [job], end, call.tick)[0]

    def left(share: float) -> float:
        return share * (end - now() - _RETURN_SECONDS)

    if bench is None:
        reply = answer(lambda: DescribeAdaptive(policy, summary["horizon"], left(0.7), patience))
    else:
        reply = answer(lambda: Describe(bench, policy, summary["kind"] == "log", left(0.7), patience))
    if reply is None or isinstance(reply, Failure):
        return {"missing": reply.message if reply else NO_TIME}
    found, tree = reply
    if tree is None or bench is None:
        return found if "responses" in found or "habits" in found else found | {"missing": NO_TIME}
    outcome = answer(lambda: ScoreTree(bench, tree, left(1), patience))
    if isinstance(outcome, Outcome) and len(outcome.merits):
        tree = outcome.policy or tree
        row = {"to_cut": outcome.to_cut, "seconds": outcome.seconds, "details": outcome.details or {}}
        found["outcome"] = {"merits": outcome.merits.tolist(), "trial": row}
    else:
        found["missing"] = outcome.message if isinstance(outcome, Failure) else NO_TIME
    return dict(found, tree=base64.b64encode(tree).decode())
