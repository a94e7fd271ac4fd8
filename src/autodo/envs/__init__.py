"""Built-in simulators and their classical rules. Importing this package registers them with Gymnasium."""

import gymnasium

from autodo.envs.inventory import EchelonBaseStock, InvManagementEnv, InvManagementVectorEnv
from autodo.envs.knapsack import OnlineKnapsackEnv, OnlineKnapsackVectorEnv
from autodo.envs.lost_sales import BaseStock, LostSalesEnv, LostSalesVectorEnv

__all__ = [
    "BaseStock",
    "EchelonBaseStock",
    "InvManagementEnv",
    "InvManagementVectorEnv",
    "LostSalesEnv",
    "LostSalesVectorEnv",
    "OnlineKnapsackEnv",
    "OnlineKnapsackVectorEnv",
]


def _register(name: str, version: int, cut: int | None = None, **kwargs: bool) -> None:
    gymnasium.register(
        f"autodo/{name}-v{version}",
        entry_point=f"autodo.envs:{name}Env",
        vector_entry_point=f"autodo.envs:{name}VectorEnv",
        max_episode_steps=cut,
        kwargs=kwargs,
    )


_register("InvManagement", 0, backlog=True)
_register("InvManagement", 1, backlog=False)
_register("LostSales", 0, cut=500)
_register("OnlineKnapsack", 0)
