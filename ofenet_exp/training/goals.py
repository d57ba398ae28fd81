"""A task's goals, as `agent.hindsight` needs them, and a trial of its `compute_reward`."""

from typing import Any

import numpy as np

from ofenet_exp.basics.errors import Diverged, UsageError, described
from ofenet_exp.buffers.hindsight import Goals
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.columns import Columns, unflattened
from ofenet_exp.envs.episodes import Episode
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.rewards import ACHIEVED, DESIRED, computes_rewards, goal_rewards
from ofenet_exp.interfaces import Transition

_TRIED_STEPS = 32


def goals_of(env: Instance, codec: Codec) -> Goals:
    columns, space = Columns(codec), env.facts().observation_space
    achieved, desired = (columns.vectors.get(key) for key in (ACHIEVED, DESIRED))
    if not achieved or achieved != desired or "parts" in achieved:
        raise UsageError(
            f"it needs observations that are a Dict, with an {ACHIEVED} and a {DESIRED} of one shape that "
            f"are no images, and this task's are {space}"
        )
    if not env.apply(computes_rewards):
        raise UsageError("this task has no compute_reward(achieved_goal, desired_goal, info). Give it one")
    spaces: Any = space

    def rewards(*goals: np.ndarray) -> np.ndarray:
        pair = zip(goals, (ACHIEVED, DESIRED), strict=True)
        return env.apply(
            goal_rewards, *(unflattened(achieved, g).astype(spaces[key].dtype) for g, key in pair)
        )

    return Goals(columns.span(ACHIEVED), columns.span(DESIRED), rewards)


def _random_steps(env: Instance, codec: Codec) -> Transition:
    generator, episode, steps = np.random.default_rng(0), Episode(env, codec, 0), []
    for number in range(1, _TRIED_STEPS + 1):
        steps.append(episode.step(codec.random_action(generator, episode.obs)))
        episode = Episode(env, codec, number) if episode.over else episode
    return Transition(*map(np.concatenate, zip(*steps, strict=True)))


def try_goals(env: Instance, codec: Codec) -> None:
    """`compute_reward` has to give the rewards that the steps do, or the agent would learn two tasks."""
    goals = goals_of(env, codec)
    try:
        steps = _random_steps(env, codec)
    except Diverged:
        return  # that is a result, which the run records
    achieved = steps.next_obs[:, goals.achieved]
    try:  # a task may move on to another goal in the step that reaches one
        computed = np.array(
            [goals.rewards(achieved, o[:, goals.desired]) for o in (steps.obs, steps.next_obs)]
        )
    except Exception as error:
        cause = error if isinstance(error, UsageError) else described(error)
        raise UsageError(
            f"the task's compute_reward raised {cause}. Its infos are empty, so put what it needs in goals"
        ) from None
    if (odd := ~np.isclose(computed, steps.reward, rtol=1e-3, atol=1e-5).any(0)).any():
        raise UsageError(
            f"a step gave the reward {steps.reward[odd][0]:g}, and compute_reward gives "
            f"{computed[0, odd][0]:g} for its goals. Make them agree; a wrapper of rewards has to be a "
            "gymnasium.RewardWrapper, or to have a compute_reward of its own"
        )
