"""`agent.prior_data`: from what it names to transitions as a buffer takes them, and their digest."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.columns import Columns, shaped
from ofenet_exp.envs.wrappers import MASK
from ofenet_exp.interfaces import Transition
from ofenet_exp.runs.folder import Run
from ofenet_exp.training.data import minari_folder
from ofenet_exp.training.data.npz import open_npz
from ofenet_exp.training.data.run_buffer import open_run
from ofenet_exp.training.data.steps import Data, Steps

CHANGED = "it has changed since this run was launched. Put it back, or launch again to make a new arm of it"
_FORMS = "Give an .npz file, a Minari dataset's folder or id, or a run's folder (.../seed0)"


def locate(source: str) -> Path:
    if (path := Path(source).expanduser()).exists():
        return path.resolve()
    if not minari_folder.DATASET_ID.fullmatch(source):
        raise UsageError(f"there is no such file or folder. {_FORMS}")
    if not (path := minari_folder.folder_of_id(source)).exists():
        raise UsageError(f"there is no such folder, here or as {path}. To fetch it: minari download {source}")
    return path.resolve()


def open_data(path: Path) -> Data:
    if Run(path).exists():
        data = open_run(Run(path))
    elif folder := minari_folder.data_folder(path):
        data = minari_folder.open_dataset(folder)
    elif path.is_file() and path.suffix.lower() not in (".hdf5", ".h5"):
        data = open_npz(path)
    else:
        raise UsageError(f"{path} {'is none of these' if path.exists() else 'is missing'}. {_FORMS}")
    if not data.count:
        raise UsageError("it holds no steps")
    return data


def _flags(values: np.ndarray, name: str) -> np.ndarray:
    if (odd := ((values := shaped(values, (), name)) != 0) & (values != 1)).any():
        raise UsageError(f"its {name} hold {values[odd][0]}, where true or false belongs")
    return values != 0


class Reading:
    """One pass over the data, after which `digest` is that of all that it gave."""

    def __init__(self, data: Data, codec: Codec) -> None:
        self._data, self._spaces, self._columns = data, codec.spaces, Columns(codec)
        self._hash, self._count = hashlib.sha256(), 0
        self._going_on_from: np.ndarray | None = None  # the latest next observation, unless it ended there
        self._stack = np.zeros(codec.spaces.pixels, np.float32)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:16]

    def __iter__(self) -> Iterator[Transition]:
        """The rows of each are successive steps."""
        for steps in self._data.pieces():
            with np.errstate(over="ignore"):  # `_check_finite` names what float32 cannot hold
                converted = self._converted(steps)
            self._check_finite(converted)
            self._hash.update(
                np.column_stack([*converted[:5], converted.first]).astype("<f4", order="C").data
            )
            self._count += len(converted.reward)
            yield from self._stacked(converted) if self._spaces.image else [converted]
        if self._count != self._data.count:
            raise UsageError(
                f"it holds {self._count:,} steps, and claims {self._data.count:,}. Save it again"
            )

    def _converted(self, steps: Steps) -> Transition:
        obs = self._columns.flatten(steps.observations, "observations")
        next_obs = self._columns.flatten(steps.next_observations, "next_observations")
        action, reward = self._columns.from_env_units(steps.actions), shaped(steps.rewards, (), "rewards")
        terminated, truncated = _flags(steps.terminals, "terminals"), _flags(steps.timeouts, "timeouts")
        if len(lengths := set(map(len, (obs, next_obs, action, reward, terminated)))) > 1:
            raise UsageError(f"the arrays of one of its episodes differ in length: {sorted(lengths)}")
        # Data may be shuffled or filtered, so a step follows another only if it starts where that one led.
        ended, going_on = terminated | truncated, self._going_on_from
        breaks = ended[:-1] | (obs[1:] != next_obs[:-1]).any(1)
        first = np.append(going_on is None or (obs[0] != going_on).any(), breaks)
        self._going_on_from = None if ended[-1] else next_obs[-1]
        if self._spaces.masked:
            masks = map(self._columns.masks, steps.masks or self._masks_within(steps))
            obs, next_obs = map(np.hstack, zip((obs, next_obs), masks, strict=True))
        return Transition(obs, action, reward.astype(np.float32), next_obs, terminated, truncated, first)

    @staticmethod
    def _masks_within(steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        if not (isinstance(steps.observations, Mapping) and MASK in steps.observations):
            raise UsageError(
                f"it lacks the task's action masks. Save them as {MASK} and next_{MASK}, or in Minari's infos"
            )
        return steps.observations[MASK], steps.next_observations[MASK]

    def _check_finite(self, steps: Transition) -> None:
        named = {"observations": steps.obs, "rewards": steps.reward, "next_observations": steps.next_obs}
        for name, values in named.items():
            if not np.isfinite(values).all():
                place = tuple(np.argwhere(~np.isfinite(values))[0])
                raise UsageError(
                    f"its {name} hold {values[place]} at step {self._count + place[0]:,}. Drop it"
                )

    def _stacked(self, steps: Transition) -> Iterator[Transition]:
        """A step at a time, with its frames stacked as an episode's are."""
        size = math.prod(self._spaces.image)
        for row in range(len(steps.reward)):
            obs, next_obs = steps.obs[row], steps.next_obs[row]
            before = np.tile(obs[:size], self._spaces.frames) if steps.first[row] else self._stack
            self._stack = np.append(before[size:], next_obs[:size])
            both = np.append(before, obs[size:])[None], np.append(self._stack, next_obs[size:])[None]
            yield Transition._make(part[row : row + 1] for part in steps)._replace(
                obs=both[0], next_obs=both[1]
            )
