"""C51 (Bellemare et al. 2017): DQN with a distribution over fixed returns. Rainbow turns on every switch."""

from typing import Annotated, Any, Literal

import numpy as np
import torch.nn.functional as F
from annotated_types import Ge
from torch import Tensor

from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.dqn.atoms import ReturnRange
from ofenet_exp.agents.feeding import with_clipped_reward
from ofenet_exp.interfaces import Extractor, Inherited, Many, Settings, Setup, Spaces, Transition
from ofenet_exp.nets.heads import project


class C51(DQN):
    graph_safe = True

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        categorical: bool = True,
        atoms: Annotated[Many, Ge(2)] = 101,
        v_min: float | Literal["auto"] = "auto",
        v_max: float | Literal["auto"] = "auto",
        **settings: Inherited,
    ) -> None:
        low, high = (None if bound == "auto" else bound for bound in (v_min, v_max))
        finds_range = categorical and None in (low, high)
        self.head = (
            {"outputs": atoms, "bounds": (0, 1) if finds_range else (low, high)} if categorical else {}
        )
        super().__init__(setup, extractor, **settings)
        self.return_range = ReturnRange(setup.num_envs, self.gamma, low, high) if finds_range else None

    @staticmethod
    def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
        if "auto" in (bounds := (settings["v_min"], settings["v_max"])) or bounds[0] < bounds[1]:
            return {}
        return {"v_min": f"it should be below agent.v_max={settings['v_max']}. They should span the returns."}

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        unused = {} if settings["categorical"] else {"atoms": 2, "v_min": 0.0, "v_max": 1.0}
        return DQN.resolve(settings, spaces) | unused

    def observe(self, transition: Transition) -> None:
        super().observe(transition)
        if self.return_range:
            self.return_range.observe(with_clipped_reward(transition, self.reward_clip), self.reward_scale)

    @property
    def measures_returns(self) -> bool:
        return self.return_range is not None

    def allow_for_rewards(self, reward: np.ndarray, terminated: np.ndarray, last: np.ndarray) -> None:
        if self.return_range:
            self.return_range.allow_for(self.reward_scale * reward, terminated)

    def replay(self) -> Tensor:
        if self.return_range and (support := self.policy.support) is not None:
            support.copy_(self.return_range.atoms(len(support)))
        return super().replay()

    def losses(
        self, taken: Tensor, reward: Tensor, discount: Tensor, following: Tensor
    ) -> tuple[Tensor, Tensor]:
        if (support := self.policy.support) is None:
            return super().losses(taken, reward, discount, following)
        target = project(reward + discount * support, following.softmax(1), support)
        divergence = F.kl_div(taken.log_softmax(1), target, reduction="none").sum(1)
        return divergence, divergence
