"""How a call's real steps are shared out between the probe, the models, the trials and the final test."""

import math

from autodo.evaluation.episodes import run_on_until
from autodo.evaluation.estimates import FEWEST_TEST_EPISODES
from autodo.problems.probe import CHECKING_STEPS, MOST_STEPS
from autodo.problems.reading import Reading
from autodo.search.purse import Purse
from autodo.search.simulated.testing import PLAY_OFF_TRIALS, TEST_EPISODES, episode_steps
from autodo.search.trials import Order

FEWEST_STEPS = 100
# Up to so many, a model makes more of the steps than learning from each once does.
SCARCE_STEPS = 100_000
# The test takes up to the larger share if that is what buys a verdict.
_TEST_SHARE, _MOST_TEST_SHARE = 0.1, 0.4
_PLAY_OFF_SHARE, _FEWEST_PLAY_OFF_EPISODES = 0.1, 8
_SCORING_SHARE, _CONSTANT_SHARE, _RULES_SHARE = 0.2, 0.1, 0.05
_CONSTANTS_TRIED = 16
# A learner finishes its rollout, and scoring its wave.
_OVERRUN = 1.3
# Where steps are plentiful, a model is still fitted to no more than this.
_STEPS_FOR_MODELS = 50_000


def probe_steps(purse: Purse) -> float:
    return min(purse.total / 4, MOST_STEPS) + CHECKING_STEPS


class Rations:
    """Where trials are `judged` in a model, the search needs no real steps, but a play-off after it does."""

    def __init__(self, purse: Purse, reading: Reading, test: Reading, has_rules: bool, judged: bool) -> None:
        self._purse, self._reading, self._judged = purse, reading, judged
        self._episode = reading.episode_steps if reading.horizon else run_on_until(reading.episode_steps)
        pair = episode_steps(test, "") + episode_steps(test, "rule" if has_rules else "constant")
        for_verdict = FEWEST_TEST_EPISODES * pair
        fewest = for_verdict if for_verdict <= _MOST_TEST_SHARE * purse.total else min(pair, purse.total / 2)
        self._test = max(fewest, min(_TEST_SHARE * purse.total, TEST_EPISODES * pair))
        self._fewest_for_play_off = PLAY_OFF_TRIALS * _FEWEST_PLAY_OFF_EPISODES * reading.episode_steps
        play_off = min(_PLAY_OFF_SHARE * purse.total, SCARCE_STEPS)
        self._rules = max(_RULES_SHARE * purse.total, _OVERRUN * self._episode) if has_rules and purse.capped else 0
        purse.kept = self._test + (play_off if judged and play_off >= self._fewest_for_play_off else 0)

    def for_models(self, beside_direct_trials: bool) -> float:
        share = 1 if self._judged and not beside_direct_trials else 0.5
        spare = share * max(self._purse.spare - self._rules, self._purse.spare / 2)
        return spare if self._judged and self._purse.capped else min(spare, _STEPS_FOR_MODELS)

    def open_search(self) -> None:
        self._purse.open_search(0 if self._judged else 1.5 * self._episode)

    def open_play_off(self) -> bool:
        self._purse.kept = self._test
        return self._purse.spare >= self._fewest_for_play_off

    def open_test(self) -> None:
        self._purse.kept = 0

    def for_constant(self) -> float:
        steps = _CONSTANT_SHARE * self._purse.spare
        return steps if steps >= _CONSTANTS_TRIED * self._reading.length else 0

    def for_scoring(self, order: Order, steps: float) -> tuple[float, float]:
        """The steps after which scoring stops, at most `steps`, and those to pay for it."""
        if not self._purse.capped:
            return steps, 0
        steps = min(steps, _SCORING_SHARE * min(max(order.units, 1), 4) * self._purse.unit)
        return steps, order.episodes * self._episode if order.episodes else _OVERRUN * steps + self._episode

    def for_training(self, order: Order, steps: float, for_scoring: float) -> tuple[float, float]:
        """The length of a slice, at most `steps`, and the steps to pay for it."""
        if not self._purse.capped:
            return steps, math.inf
        if not order.steps:
            steps = max(1, min(steps, order.units * self._purse.unit, self._purse.spare - for_scoring))
        return steps, _OVERRUN * steps
