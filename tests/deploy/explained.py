"""Problems whose best policy is known, with names that would do harm if they were not kept as text."""

import gymnasium
import numpy as np
from gymnasium import spaces

NASTY = "<img src=x onerror=\"document.title='hacked'\">{{7*7}}"


class Tank(gymnasium.Env):
    """Open the valve when the level is over 0.5. The noise means nothing."""

    observation_space = spaces.Dict({NASTY: spaces.Box(-1, 1, ()), "level": spaces.Box(-1, 1, ())})
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        reward, self.steps = float(action == (self.level > 0.5)), self.steps + 1
        return self._observe(), reward, False, self.steps == 10, {}

    def _observe(self):
        noise, self.level = self.np_random.uniform(-1, 1, 2)
        return {NASTY: noise, "level": self.level}


def repairs(rows=4000):
    """One decision a row. Practice tosses a coin, but a repair pays only when the wear is over 6."""
    rng = np.random.default_rng(0)
    wear, repaired = rng.uniform(0, 10, rows).round(1), rng.random(rows) < 0.5
    return {
        "wear": wear,
        NASTY: rng.choice(["north", "</table>"], rows),
        "decision": np.where(repaired, "<b>repair", "wait"),
        "profit": repaired * np.where(wear > 6, 5, -5) + rng.normal(size=rows),
    }
