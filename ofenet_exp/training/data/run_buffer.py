"""The replay buffer in a run's newest checkpoint, in the task's own units."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
import torch

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.columns import Columns
from ofenet_exp.envs.parallel import PETTINGZOO
from ofenet_exp.interfaces import OptimizerFactory, Setup, Spaces
from ofenet_exp.interfaces.rows import Rows
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.runs.folder import ACTIVE, Config, Run
from ofenet_exp.training.data.steps import Data, Steps, steps_at_once
from ofenet_exp.training.policy_file import read_policy_of

INSTEAD = "Have its policy play new episodes instead: ofenet export RUN --data DIR --episodes N"
# The observations, actions, rewards, next observations, terminations and firsts of successive steps
Table = list[np.ndarray]


def shaping_of(config: Config) -> dict[str, Any]:
    """The settings that change a step before a buffer holds it."""
    settings = {
        "env.train_wrappers": list(config["env"]["train_wrappers"]),
        "agent.reward_clip": config["agent"].get("reward_clip"),
    }
    return {key: value for key, value in settings.items() if value}


def _tables(state: Mapping[str, Rows], spaces: Spaces, num_envs: int) -> Iterator[Table]:
    """One environment after another."""
    rows, size = state["rows"], steps_at_once(2 * spaces.obs_size)
    if num_envs == 1 and not spaces.image:  # then no more than a piece need be in memory
        for part in (part for piece in rows.pieces(rows.start) for part in piece.split(size)):
            obs, action, next_obs, rest = (
                each.numpy() for each in part.split(ReplayBuffer.widths_for(spaces), 1)
            )
            yield [obs, action, rest[:, 0], next_obs, rest[:, 1] > 0, rest[:, 2] > 0]
        return
    count = rows.stop - rows.start
    setup = Setup(spaces, cast(OptimizerFactory, None), torch.device("cpu"), num_envs, count, False, True)
    (buffer := ReplayBuffer(setup, count)).load_state_dict(state)
    for start in range(rows.start, rows.start + min(num_envs, count)):
        for numbers in torch.arange(start, rows.stop, num_envs).split(size):
            *parts, discount = buffer.gather(numbers)
            firsts = buffer.begin_episodes(numbers) | (numbers == start)
            yield [part.numpy() for part in (*parts, discount == 0, firsts)]


def _pieces(tables: Iterator[Table], codec: Codec) -> Iterator[Steps]:
    """A buffer marks where episodes begin, so a step's timeout shows only in the step after it."""
    columns, table = Columns(codec), next(tables, None)
    while table:
        (obs, action, reward, next_obs, terminated, firsts), table = table, next(tables, None)
        timeouts = np.append(firsts[1:], table[-1][0] if table else True) & ~terminated
        masks = (codec.spaces.mask_of(obs), codec.spaces.mask_of(next_obs)) if codec.spaces.masked else None
        before, after = columns.unflatten(obs), columns.unflatten(next_obs)
        yield Steps(before, codec.rows_to_env_units(action), reward, after, terminated, timeouts, masks)


def open_run(run: Run) -> Data:
    config, status = run.config(), run.status()
    if config["env"]["api"] == PETTINGZOO:
        raise UsageError("it is a run of several agents, whose steps no dataset holds")
    if status["state"] in ACTIVE:
        raise UsageError(f"it is {status['state']}, so its buffer is changing. Wait for it, or cancel it")
    if status.get("pruned"):
        raise UsageError(f"it was pruned, which deleted its buffer. {INSTEAD}")
    codec, stored = Codec(read_policy_of(run)[0]["spaces"]), Checkpoints(run, lambda note: None).load_newest()
    state = stored["trainer"]["agent"]["parts"].get("buffer", {}) if stored else {}
    rows: Any = state.get("rows")
    piece = next(rows.pieces(rows.stop - 1), None) if isinstance(rows, Rows) else None
    if piece is None or piece.shape[1:] != (sum(ReplayBuffer.widths_for(codec.spaces)),):
        raise UsageError(f"it has stored no buffer of the task's own steps. {INSTEAD}")
    env, action = config["env"], codec.description["action"]
    return Data(
        rows.stop - rows.start,
        lambda: _pieces(_tables(state, codec.spaces, env["num_envs"]), codec),
        env["id"],
        env["action_repeat"],
        None if codec.spaces.discrete else (action["low"], action["high"]),
        shaping_of(config),
        env["wrappers"],
    )
