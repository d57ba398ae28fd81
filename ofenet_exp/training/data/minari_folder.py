"""A Minari dataset, read and written by Minari's own library."""

import contextlib
import importlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ofenet_exp.basics.errors import UsageError, described
from ofenet_exp.envs.batches import mapped
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.wrappers import MASK
from ofenet_exp.training.data.steps import Data, Steps

DATASET_ID = re.compile(r"(\w[-\w]*/)*\w[-\w]*-v\d+")
_OWN_KEY = "ofenet_exp"  # in the metadata


def library() -> Any:
    try:
        importlib.import_module("h5py")
        return importlib.import_module("minari")
    except ImportError:
        raise UsageError("it needs the minari extra. Install it: pip install 'ofenet-exp[minari]'") from None


def data_folder(path: Path) -> Path | None:
    """Of a dataset's folder, or of its `data` folder."""
    return next((each for each in (path / "data", path) if (each / "metadata.json").is_file()), None)


def folder_of_id(dataset_id: str) -> Path:
    return library().storage.get_dataset_path(dataset_id)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # Minari checks a dataset by assertions, and its formats by their libraries
        raise UsageError(f"Minari cannot read it: {described(error).rstrip('.')}") from None


def _ends(values: Any) -> tuple[Any, Any]:
    """An episode has one more observation than it has steps."""
    return mapped(lambda part: part[:-1], values), mapped(lambda part: part[1:], values)


def _episodes(dataset: Any) -> Iterator[Steps]:
    with _reading():
        for episode in dataset.iterate_episodes():
            if not (length := len(episode.rewards)):
                continue
            (before, after), masks = _ends(episode.observations), (episode.infos or {}).get(MASK)
            ends = episode.terminations, np.arange(length) == length - 1
            both_masks = _ends(masks) if isinstance(masks, np.ndarray) and len(masks) > length else None
            yield Steps(before, episode.actions, episode.rewards, after, *ends, both_masks)


def open_dataset(folder: Path) -> Data:
    minari = library()
    with _reading():
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        if not metadata.keys() >= {"observation_space", "action_space"}:
            raise UsageError(
                "it does not state its spaces, so Minari would import the task that it names. Create it "
                "again with observation_space and action_space"
            )
        dataset, own = minari.MinariDataset(folder), metadata.get(_OWN_KEY, {})
        space = dataset.action_space
        return Data(
            dataset.total_steps,
            lambda: _episodes(dataset),
            own.get("id", dataset.env_spec and dataset.env_spec.id),
            own.get("action_repeat"),
            (space.low, space.high) if isinstance(space, gym.spaces.Box) else None,
            wrappers=own.get("wrappers"),
        )


def _typed(space: Any, values: Any) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _typed(part, values[key]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(_typed, space, values))
    return np.asarray(values).astype(space.dtype).reshape(-1, *space.shape)


def _joined(before: Any, after: Any) -> Any:
    return mapped(lambda first, second: np.concatenate([first, second[-1:]]), before, after)


def _spec_as_json(env: gym.Env) -> str | None:
    """Without the wrappers of ours that only mark or annotate a task."""
    with contextlib.suppress(TypeError, ValueError):  # it holds a function or an object
        if spec := env.spec:
            described = json.loads(spec.to_json())
            kept = [w for w in described["additional_wrappers"] if not w["entry_point"].startswith(_OWN_KEY)]
            return json.dumps(described | {"additional_wrappers": kept})
    return None


def _id_for(folder: Path) -> str:
    name = re.sub(r"[^-\w]+", "_", folder.name).lstrip("-") or "data"
    return name if DATASET_ID.fullmatch(name) else f"{name}-v0"


def write_dataset(
    folder: Path, episodes: Iterable[Steps], env: Instance, description: str
) -> tuple[int, int]:
    """Returns the numbers of episodes and steps. The folder appears only when it is whole."""
    minari, facts, task = library(), env.facts(), env.task
    spaces = facts.observation_space, facts.action_space
    metadata = {
        "dataset_id": _id_for(folder),
        "minari_version": minari.__version__,
        "description": description,
    }
    metadata[_OWN_KEY] = {"id": task.id, "action_repeat": task.action_repeat, "wrappers": list(task.wrappers)}
    is_as_registered = task.api == "gymnasium" and not task.wrappers and task.action_repeat == 1
    if is_as_registered and (spec := env.apply(_spec_as_json)):
        metadata["env_spec"] = spec
    buffers = (
        minari.data_collector.EpisodeBuffer(
            observations=_typed(spaces[0], _joined(steps.observations, steps.next_observations)),
            actions=_typed(spaces[1], steps.actions),
            rewards=steps.rewards.astype(float),
            terminations=steps.terminals,
            truncations=steps.timeouts,
            infos={MASK: _joined(*steps.masks).astype(np.int8)} if steps.masks else {},
        )
        for steps in episodes
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        (draft := Path(scratch, "dataset")).mkdir()
        storage = minari.dataset.minari_storage.MinariStorage.new(
            draft / "data", *spaces, jpeg_encoding=False
        )
        storage.update_metadata(metadata)
        storage.update_episodes(buffers)
        totals = storage.total_episodes, storage.total_steps
        draft.rename(folder)
    return totals
