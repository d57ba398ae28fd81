"""A batched simulator as a Gymnasium environment: with all its rows, or with one."""

import copy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ofenet_exp.basics.errors import TaskFailed, UsageError
from ofenet_exp.envs.batches import mapped
from ofenet_exp.envs.limits import LIMIT
from ofenet_exp.envs.parallel import mask_of
from ofenet_exp.envs.wrappers import MASK, SUCCESS, reset_result, success_in

VECTOR = "vector"
_LAST_OBSERVATION = ("final_obs", "final_observation")


class Sight(NamedTuple):
    """Every row's observation, and any action masks."""

    observations: Any
    masks: Any


class Outcome(NamedTuple):
    """What a step shows. The two differ where a row's episode ended, and its next one began at once."""

    reached: Sight
    present: Sight | None  # None if it is `reached`


def _array(value: Any) -> np.ndarray:
    """A copy, since a simulator may write its next step into the same memory."""
    return np.array(value.detach().cpu().numpy() if hasattr(value, "detach") else value)


def _declared_mode(env_id: str, simulator: VectorEnv) -> AutoresetMode:
    declared = simulator.metadata.get("autoreset_mode")
    for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP):
        if declared in (mode, mode.value):
            return mode
    problem = "does not say when a row resets" if declared is None else f"declares the mode {declared}"
    raise UsageError(
        f'env.id={env_id}: it {problem}. Set its metadata["autoreset_mode"] to AutoresetMode.NEXT_STEP if a '
        "step that ends an episode returns the last observation, and the next step resets the row. Set it to "
        'SAME_STEP if that step already returns the first one, and info["final_obs"] has the last.'
    )


class Batched(gym.Env):
    """Its spaces are one row's. It takes and gives NumPy arrays, whatever the simulator does."""

    def __init__(self, env_id: str, simulator: VectorEnv, rows: int) -> None:
        self.simulator, self._rows = simulator, rows
        self.resets_late = _declared_mode(env_id, simulator) is AutoresetMode.NEXT_STEP
        if (built := getattr(simulator, "num_envs", None)) != rows:
            raise UsageError(
                f"env.id={env_id}: it was asked for num_envs={rows}, and has {built}. Obey that."
            )
        try:
            self.observation_space = simulator.single_observation_space
            self.action_space = simulator.single_action_space
        except AttributeError as error:
            raise UsageError(f"env.id={env_id}: {error}. Set it to the space of one row.") from None
        self.metadata, self._device = dict(simulator.metadata), None
        spec: Any = simulator.unwrapped.spec
        limit = (
            spec.kwargs.get(LIMIT, getattr(simulator.unwrapped, "time_limit", None)) or spec.max_episode_steps
        )
        self.spec = gym.envs.registration.EnvSpec("Batched", max_episode_steps=limit)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Sight, dict[str, Any]]:
        observations, info = reset_result(self.simulator.reset(seed=seed))
        mapped(self._note_device, observations)
        return self._sight(observations, info), {}

    def _note_device(self, part: Any) -> None:
        if hasattr(part, "detach"):
            self._device = part.device

    def step(self, actions: Any) -> Any:
        if self._device is not None:
            import torch  # only a simulator that has imported it gets here

            actions = torch.as_tensor(actions, device=self._device)
        observations, reward, terminated, truncated, info = self.simulator.step(actions)
        info = info or {}
        reward = self._column("reward", reward, float)
        terminated, truncated = (self._column("flag", flags, bool) for flags in (terminated, truncated))
        sight, ended = self._sight(observations, info), terminated | truncated
        outcome, successes = Outcome(sight, None), self._successes(info)
        if ended.any():
            last = next((info[key] for key in _LAST_OBSERVATION if info.get(key) is not None), None)
            self._check_mode(gives_last=last is not None)
            if not self.resets_late:
                final = info.get("final_info")
                outcome = Outcome(self._reached(sight, last, final, ended), sight)
                if (at_the_end := self._successes(final)) is not None:
                    successes = np.where(ended, at_the_end, False if successes is None else successes)
        return outcome, reward, terminated, truncated, {} if successes is None else {SUCCESS[0]: successes}

    def _successes(self, info: Any) -> np.ndarray | None:
        """For each row, or None if the info does not say."""
        if _is_by_row(info):
            each = list(map(success_in, info))
            return None if set(each) == {None} else np.array(list(map(bool, each)))
        given = (_array(info[key]) for key in SUCCESS if key in (info or ()))
        by_row = [own.reshape(self._rows, -1) for own in given if own.shape[:1] == (self._rows,)]
        return np.any([np.nan_to_num(own.astype(float)).all(1) for own in by_row], 0) if by_row else None

    def _column(self, name: str, values: Any, kind: type) -> np.ndarray:
        if (column := _array(values)).size != self._rows:
            raise TaskFailed(f"its step gave a {name} of shape {column.shape}, for {self._rows} rows")
        return column.reshape(-1).astype(kind, copy=False)

    def _sight(self, observations: Any, info: Any) -> Sight:
        def rows(part: Any) -> np.ndarray:
            if (array := _array(part)).shape[:1] != (self._rows,):
                raise TaskFailed(f"it gave observations of shape {array.shape}, for {self._rows} rows")
            return array

        return Sight(mapped(rows, observations), mapped(_array, mask_of(observations, info)))

    def _check_mode(self, gives_last: bool) -> None:
        if gives_last and self.resets_late:
            raise TaskFailed(
                'the task declares NEXT_STEP, but its info has "final_obs", as after a reset within the '
                "step. Declare SAME_STEP, or leave that key out"
            )
        if not (gives_last or self.resets_late):
            raise TaskFailed(
                'the task declares SAME_STEP, but an episode ended without info["final_obs"], so its last '
                "observation is unknown. Make the simulator give it"
            )

    def _reached(self, present: Sight, last: Any, final: Any, ended: np.ndarray) -> Sight:
        """`last` is a whole batch, or as Gymnasium has it, an observation for each row that ended."""
        observations = copy.deepcopy(present.observations)
        if _is_by_row(last):
            for row in np.flatnonzero(ended):
                mapped(lambda own, part, row=row: own.__setitem__(row, _array(part)), observations, last[row])
        else:
            whole = self._sight(last, None).observations
            mapped(lambda own, part: own.__setitem__(ended, part[ended]), observations, whole)
        masks = mask_of(observations, final)
        return Sight(observations, mapped(_array, masks))

    def render(self) -> Any:
        """The first row."""
        frames: Any = self.simulator.render()
        return _array(frames[0])

    def close(self) -> None:
        self.simulator.close()


def _is_by_row(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)


class OneRow(gym.Env):
    """For whatever plays one episode at a time, as the checks before a launch do."""

    def __init__(self, batched: Batched) -> None:
        self.batched, self.metadata, self.spec = batched, batched.metadata, batched.spec
        self.observation_space, self.action_space = batched.observation_space, batched.action_space

    def _only_row(self, sight: Sight) -> tuple[Any, dict[str, Any]]:
        observation, mask = (mapped(lambda rows: rows[0], part) for part in sight)
        return observation, {MASK: mask}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._only_row(self.batched.reset(seed=seed)[0])

    def step(self, action: Any) -> Any:
        outcome, reward, terminated, truncated, successes = self.batched.step(np.asarray(action)[None])
        observation, info = self._only_row(outcome.reached)
        return observation, reward[0], terminated[0], truncated[0], info | successes

    def render(self) -> Any:
        return self.batched.render()

    def close(self) -> None:
        self.batched.close()


def batched_within(env: gym.Env) -> Batched | None:
    own = env.unwrapped
    return own.batched if isinstance(own, OneRow) else own if isinstance(own, Batched) else None
