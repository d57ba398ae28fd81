"""CrossQ (Bhatt et al. 2024): SAC with no target network. Both ends of a step are normalised together."""

from typing import Literal

from ofenet_exp.agents.actor_critic import ActorCritic, BelowOne, Target
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.interfaces import Extractor, Inherited, Rate, Setup, Several, Size, Widths
from ofenet_exp.nets.choices import PartName


class CrossQ(REDQ):
    """Only its defaults are its own."""

    graph_safe, older_parts = True, ActorCritic.older_parts

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        actor: PartName = "renormed",
        critic: PartName = "renormed",
        critic_hidden: Widths | None = (2048, 2048),
        target: Target = "joint",
        n_critics: Several = 2,
        n_target_critics: Size | None = None,
        utd: Several = 1,
        actor_value: Literal["mean", "min", "first"] = "min",
        policy_delay: Size | None = 3,
        beta1: BelowOne | None = 0.5,
        alpha_lr: Rate | None = None,
        alpha_loss: Literal["alpha", "log_alpha"] = "alpha",
        realign: bool = False,
        **settings: Inherited,
    ) -> None:
        settings |= {"actor": actor, "critic": critic, "critic_hidden": critic_hidden, "target": target}
        settings |= {"n_critics": n_critics, "n_target_critics": n_target_critics, "actor_value": actor_value}
        settings |= {"utd": utd, "policy_delay": policy_delay, "beta1": beta1, "realign": realign}
        super().__init__(setup, extractor, alpha_lr=alpha_lr, alpha_loss=alpha_loss, **settings)
