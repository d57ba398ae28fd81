"""TD7's policy checkpoints: a policy stands still for some episodes, and is kept if its worst is a record."""

import copy

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Policy, Transition
from ofenet_exp.nets.later_buffers import add_later_buffer
from ofenet_exp.nets.optimizer import Optimizer

_RECORD_KEPT = 0.9  # when assessments grow longer, since the worst of more episodes is lower
_LONG_EPISODE, _UNJUDGED_FOR = 1_000, 50  # updates: before it gives an episode up, and then between copies
_UNBEATEN = 1e30  # finite, as all that a checkpoint holds


def _copy_that_only_acts(policy: Policy) -> Policy:
    twin = copy.deepcopy(policy).requires_grad_(False)
    for module in twin.modules():
        vars(module).update(
            {name: None for name, part in vars(module).items() if isinstance(part, Optimizer)}
        )
    return twin


class Assessment(nn.Module):
    """The first environment's episodes are the judge. All is tensors, so that a graph can hold it."""

    acted: Tensor  # whether the random steps are over
    whole: Tensor  # whether `playing` has played this episode from its start
    total: Tensor
    worst: Tensor
    episodes: Tensor
    record: Tensor
    updates: Tensor
    kept_at: Tensor  # how many updates `kept` has had
    playing_at: Tensor
    is_long: Tensor

    def __init__(self, policy: Policy, most_episodes: int, long_after: int, graphed: bool) -> None:
        super().__init__()
        self._most_episodes, self._long_after, self._graphed = most_episodes, long_after, graphed
        self.playing, self.kept = _copy_that_only_acts(policy), _copy_that_only_acts(policy)
        flags = dict.fromkeys(("acted", "whole", "is_long"), False)
        scores = {"total": 0.0, "worst": _UNBEATEN, "record": -_UNBEATEN}
        for name, value in (flags | scores | {"episodes": 0, "updates": 0, "kept_at": 0}).items():
            self.register_buffer(name, torch.tensor(value))
        add_later_buffer(self, "playing_at", torch.tensor(0), torch.tensor(0))

    @property
    def has_lapsed(self) -> bool:
        """Whether the kept policy has had under half of the updates, as after a lucky episode or none."""
        return bool(2 * self.kept_at < self.updates)

    def act(self, obs: Tensor) -> Tensor:
        self.acted.fill_(True)
        return self.playing(obs)

    def observe(self, transition: Transition, learner: Policy) -> None:
        parts = transition.reward, transition.terminated | transition.truncated, transition.first
        reward, ended, first = (torch.as_tensor(part, device=self.total.device)[0] for part in parts)
        self.whole.copy_(self.acted.where(first, self.whole))
        age = self.updates - self.playing_at
        self.whole &= ended | (age <= self.playing_at.clamp(min=_LONG_EPISODE))  # it may never end
        self.total.masked_fill_(first, 0).add_(reward)
        counts = ended & self.whole
        self.episodes += counts
        self.worst.clamp_(max=self.total.where(counts, _UNBEATEN))
        failed = self.worst < self.record
        passed = ~failed & (self.episodes >= torch.where(self.is_long, self._most_episodes, 1))
        self.record.copy_(self.worst.where(passed, self.record))
        self.kept_at.copy_(self.playing_at.where(passed, self.kept_at))
        self._copy_if(passed, self.kept, self.playing)

        over = failed | passed | (~self.whole & (ended | (age >= _UNJUDGED_FOR)))
        self.playing_at.copy_(self.updates.where(over, self.playing_at))
        self._copy_if(over, self.playing, learner)
        self.episodes.masked_fill_(over, 0)
        self.worst.masked_fill_(over, _UNBEATEN)
        lengthens = over & ~self.is_long & (self.updates >= self._long_after)
        self.record.mul_(torch.where(lengthens, _RECORD_KEPT, 1))
        self.is_long |= lengthens

    def _copy_if(self, condition: Tensor, target: nn.Module, source: nn.Module) -> None:
        if self._graphed:
            for own, given in zip(target.state_dict().values(), source.state_dict().values(), strict=True):
                torch.where(condition, given, own, out=own)
        elif condition:
            target.load_state_dict(source.state_dict())
