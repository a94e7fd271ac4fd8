"""Small problems that write logs as tables, and say by simulation what any policy really earns.

`kind` is "idle" (actions do nothing), "optimal" (practice cannot be bettered) or "poor" (a large, well-covered gain).
"""

import numpy as np
import polars as pl

import autodo

KINDS = ("idle", "optimal", "poor")


class Known:
    steps, episodes = 5, 200

    def __init__(self, kind, seed=0):
        self.kind, self.rng = kind, np.random.default_rng([seed, KINDS.index(kind)])

    def play(self, decide, episodes, rng):
        state, rows = self.start(episodes, rng), []
        for step in range(self.steps):
            action = np.asarray(decide(state, step))
            reached, reward = self.step(state, action, rng)
            rows.append(
                pl.DataFrame({"episode": range(episodes), "step": step, **state, "action": action, "reward": reward})
            )
            state = reached
        return pl.concat(rows)

    def table(self):
        return self.play(lambda state, step: self.practice(state, step, self.rng), self.episodes, self.rng)

    def log(self):
        horizon = None if self.episodes == 1 else self.steps
        return autodo.Log.read(self.table(), episode="episode", time="step", horizon=horizon)

    def worth(self, policy, episodes=20_000):
        rows = self.play(
            lambda state, step: policy.act_batch(pl.DataFrame(state), step=step), episodes, np.random.default_rng(0)
        )
        return rows["reward"].sum() / episodes


class Labels(Known):
    """A random MDP of four named states and three named actions."""

    def __init__(self, kind, seed=0):
        super().__init__(kind, seed)
        options = 1 if kind == "idle" else 3
        self.moves = np.broadcast_to(self.rng.dirichlet([1.5] * 4, (4, options)), (4, 3, 4))
        self.pay = np.broadcast_to(self.rng.permuted(np.tile([-1.0, 0, 1], (4, 1)), axis=1)[:, :options], (4, 3))
        values, self.best = np.zeros(4), {}
        for step in reversed(range(self.steps)):
            each = self.pay + self.moves @ values
            values, self.best[step] = each.max(axis=1), each.argmax(axis=1)

    def start(self, count, rng):
        return {"region": np.array(list("abcd"))[rng.integers(4, size=count)]}

    def practice(self, state, step, rng):
        at = np.searchsorted(list("abcd"), state["region"])
        return np.array(list("xyz"))[self.best[step][at] if self.kind == "optimal" else rng.integers(3, size=len(at))]

    def step(self, state, action, rng):
        at = np.searchsorted(list("abcd"), state["region"]), np.searchsorted(list("xyz"), action.astype(str))
        reached = (self.moves[at].cumsum(axis=1)[:, :-1] < rng.random((len(action), 1))).sum(axis=1)
        return {"region": np.array(list("abcd"))[reached]}, self.pay[at] + rng.normal(size=len(action))


class Offers(Known):
    """One step: two numbers about a customer, and one of three offers."""

    steps, episodes = 1, 600

    def __init__(self, kind, seed=0):
        super().__init__(kind, seed)
        turn = self.rng.uniform(0, 2 * np.pi) + 2 * np.pi / 3 * np.arange(3) * (kind != "idle")
        self.tastes = np.array([np.cos(turn), np.sin(turn)])

    def start(self, count, rng):
        return {"age": rng.normal(size=count), "spend": rng.normal(size=count)}

    def _pay(self, state):
        return 1.5 * np.tanh(np.column_stack([state["age"], state["spend"]]) @ self.tastes)

    def practice(self, state, step, rng):
        pay = self._pay(state)
        return np.array(list("xyz"))[pay.argmax(axis=1) if self.kind == "optimal" else rng.integers(3, size=len(pay))]

    def step(self, state, action, rng):
        taken = np.arange(len(action)), np.searchsorted(list("xyz"), action.astype(str))
        return state, self._pay(state)[taken] + rng.normal(size=len(action))


class Levels(Known):
    """A level that drifts and should be held at 0, by an amount that may be anything."""

    def start(self, count, rng):
        return {"level": rng.normal(size=count)}

    def practice(self, state, step, rng):
        level = state["level"]
        return -level if self.kind == "optimal" else rng.normal(size=len(level)).clip(-2.5, 2.5)

    def step(self, state, action, rng):
        after = 0.7 * state["level"] if self.kind == "idle" else state["level"] + action
        return {"level": 0.8 * after + rng.normal(0, 0.6, len(after))}, rng.normal(0, 0.5, len(after)) - np.abs(after)


class Machine(Known):
    """One long history of a machine that wears. A service resets it; reward a step is the objective."""

    steps, episodes = 2500, 1

    def start(self, count, rng):
        return {"wear": np.zeros(count)}

    def practice(self, state, step, rng):
        wear = state["wear"]
        return np.where(wear > 1.55 if self.kind == "optimal" else rng.random(len(wear)) < 0.1, "service", "run")

    def step(self, state, action, rng):
        serviced = rng.random(len(action)) < 0.1 if self.kind == "idle" else action == "service"
        wear = np.where(serviced, 0, state["wear"])
        return {"wear": wear + rng.uniform(0.4, 0.6, len(wear))}, rng.normal(0, 0.5, len(wear)) - wear - 3.5 * serviced

    def worth(self, policy, episodes=200):
        self.steps = 300
        return super().worth(policy, episodes) / self.steps


FAMILIES = (Labels, Offers, Levels, Machine)
