"""How a log's episodes end, which fixes what is maximised."""

from dataclasses import replace

import numpy as np

from autodo.errors import InputError
from autodo.problems.logs.records import Records
from autodo.storage import Array

# One state that episodes stop in this often, and never go on from, is no accident of where the log was cut.
_SURE_ARRIVALS = 5
_FEWEST_EPISODES = 10


def with_ending(records: Records, horizon: int | None) -> tuple[Records, str]:
    """The records with `ending`, `length` and `terminated` settled, and a sentence that says how.

    `horizon` is the user's: a number of steps, False for a task that goes on, or None.
    """
    lengths, last = records.lengths, records.starts[1:] - 1
    longest, ended = int(lengths.max()), records.terminated[last]
    if horizon and longest > horizon:
        raise InputError(
            f"horizon={horizon}, but an episode has {longest:,} decisions. Raise horizon, or name the column that "
            "tells episodes apart with episode=."
        )
    at_common_end = _end_together(lengths, ended)
    if horizon or (horizon is None and (longest == 1 or at_common_end)):
        ending, length = "horizon", horizon or longest
        ended = ended | (lengths == length)
        source = "" if horizon else " where its longest episodes end,"
        note = f"The task ends after {length:,} steps,{source} so policies see the step number."
        note = "Each row is a decision of its own, with no effect on later rows." if length == 1 else note
        note += "" if horizon else " If it really goes on, set horizon=False."
    else:
        ended = ended & (len(lengths) > 1) & ~(at_common_end & (lengths == longest))
        ending, length = "ends" if ended.any() else "cut", longest
        if ending == "ends":
            who = "Episodes" if ended.all() else f"{ended.sum():,} of {len(ended):,} episodes"
            note = f"{who} end by themselves, within {longest:,} steps{'' if ended.all() else '; the rest are cut'}."
        elif len(lengths) > 1 and lengths.min() == longest:
            note = (
                f"No episode really ends, so all count as cut at {longest:,} steps of a task that goes on, and "
                f"policies do not see the step number. If it really ends there, set horizon={longest}."
            )
        else:
            ending = "endless"
            what = "The log is one long history" if len(lengths) == 1 else "Episodes count as cut, at unequal lengths"
            note = (
                f"{what}, so the objective is reward a step. If episodes really end, mark their last rows with "
                "terminated=; if each row is a decision of its own, set horizon=1."
            )
    terminated = np.zeros(len(records), bool)
    terminated[last] = ended
    return replace(records, ending=ending, length=length, terminated=terminated), note


def _end_together(lengths: Array, ended: Array) -> bool:
    """Whether episodes pile up at the longest length and all end there, as against trailing off."""
    longest = lengths == lengths.max()
    piled = longest.sum() >= max(3, 0.02 * len(lengths), 2 * (lengths == lengths.max() - 1).sum())
    return bool(len(lengths) > 1 and ended[longest].all() and (longest.all() or piled))


def dead_ends(states: Array, finals: Array, starts: Array, rewards: Array) -> Array:
    """Which episodes end by themselves, judged by keys of the decisions' states and of each episode's final state.

    That nobody ever acted in a final state shows an ending only if a cut would have looked different. So it shows
    nothing where states seldom recur, or where all episodes have one length, as a clock in the state explains that.
    """
    lengths, last = np.diff(starts), starts[1:] - 1
    if len(lengths) < _FEWEST_EPISODES or lengths.min() == lengths.max():
        return np.zeros(len(lengths), bool)
    unseen = ~np.isin(finals, states)
    recur = (_occurrences(states)[last][lengths > 1] > 1).mean() > 0.5
    paid_at_the_end = np.count_nonzero(rewards) == np.count_nonzero(rewards[last]) > len(lengths) / 2
    if unseen.mean() > 0.99 and (recur or paid_at_the_end):
        return unseen
    early = np.isin(finals, finals[lengths < lengths.max()])
    return np.asarray(unseen & early & (_occurrences(finals) >= _SURE_ARRIVALS))


def _occurrences(keys: Array) -> Array:
    _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[which]
