"""One contract, three suppliers, and no history: whom to order from each week?

The present supplier is well known. Two cheaper ones are not, and each is probably either good or hopeless.
"""

import random

import autodo

STATES = ["on time", "late"]
# For each supplier: what a week earns if the delivery is on time, and our belief as counts of on-time and late weeks.
SUPPLIERS = {"present": (100, 45, 5), "local": (150, 0.3, 0.3), "overseas": (190, 0.2, 0.4)}
LATE_WEEK = -20


def main(**budget):
    counts = [[[on_time, late] for _, on_time, late in SUPPLIERS.values()]] * len(STATES)
    rewards = [[[earns, LATE_WEEK] for earns, _, _ in SUPPLIERS.values()]] * len(STATES)
    prior = autodo.Prior(counts, rewards, states=STATES, actions=list(SUPPLIERS), start="on time", discount=0.95)

    result = autodo.fit(prior, baselines={"never switch": lambda state: "present"}, **budget)
    print(*result.reasons, sep="\n")

    # The one real try. Here the world is made up; in use, these are the weeks as they come.
    truly_on_time = {"present": 0.9, "local": 0.95, "overseas": 0.1}
    policy, state = result.policy, "on time"
    for week in range(1, 25):
        supplier = policy.act(state)
        outcome = "on time" if random.random() < truly_on_time[supplier] else "late"
        policy.observe(state, supplier, outcome)
        print(f"Week {week}: {supplier}, {outcome}")
        state = outcome
    policy.save("supplier.autodo")  # with all that it has learnt
    return result


if __name__ == "__main__":
    main(time_limit=30)
