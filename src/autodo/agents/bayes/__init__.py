"""Agents for a prior. `BEB(beta=2).policy(prior)` gives one as a policy; `fit` and `benchmark` choose among them."""

from autodo.agents.bayes.ann import ANNBRL
from autodo.agents.bayes.base import BayesAgent, Learner, Study
from autodo.agents.bayes.lookahead import Lookahead
from autodo.agents.bayes.opps_continuous import OPPSCS
from autodo.agents.bayes.opps_discrete import OPPSDS
from autodo.agents.bayes.planners import BEB, EGreedy, Formula, Random, SoftMax
from autodo.agents.bayes.samplers import BAMCP, BFS3, SBOSS

__all__ = [
    "ANNBRL",
    "BAMCP",
    "BEB",
    "BFS3",
    "OPPSCS",
    "OPPSDS",
    "SBOSS",
    "BayesAgent",
    "EGreedy",
    "Formula",
    "Learner",
    "Lookahead",
    "Random",
    "SoftMax",
    "Study",
]

# In the order in which a search tries them: the quick and usually good first.
KINDS = (OPPSCS, BEB, EGreedy, OPPSDS, SoftMax, SBOSS, ANNBRL, Lookahead, BAMCP, BFS3, Random)
