"""What the peers share: their clock, and how a policy becomes a point of a curve."""

import json
import time

from harness import returns_of

MARKS = (5, 7.5, 10, 15, 20, 30, 45, 60, 90, 120, 150, 200, 300, 450, 600)
# A peer runs on one thread, so its CPU time is the wall time that it would take with a core to itself.
clock = time.process_time


def point(seconds, policy, task, **more):
    return {"seconds": round(seconds, 1), "score": float(returns_of(policy, task.make, task.episodes).mean()), **more}


class Snapshots:
    """The policy at each mark of one run. They are scored after the run, which therefore pays nothing for them."""

    def __init__(self, seconds):
        self._marks, self._taken = [mark for mark in MARKS if mark <= seconds], []

    def go_on(self, snapshot):
        if clock() >= self._marks[0]:
            self.take(snapshot)
        return bool(self._marks)

    def take(self, snapshot):
        self._taken.append((clock(), snapshot()))
        self._marks = [mark for mark in self._marks if mark > clock()]

    def report(self, task):
        print(json.dumps([point(seconds, policy, task) for seconds, policy in self._taken]))
