"""Recording an episode without a display."""

import contextlib
import dataclasses
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.build import uses_mujoco
from ofenet_exp.envs.instance import Facts, Instance
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.maze import SUBGOAL_COLOUR
from ofenet_exp.envs.task import Task
from ofenet_exp.interfaces import Policy
from ofenet_exp.nets.hierarchy import HierarchicalPolicy

_CODECS = {".mp4": "libx264", ".webm": "libvpx-vp9", ".gif": "gif"}
SUFFIXES = tuple(_CODECS)
_INSTALL = (
    "Install the video extra: pip install 'ofenet-exp[video]' (in a checkout: pip install -e '.[video]')."
)
_RENDER_ONE_FRAME = (
    "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).render()"
)


def _choose_mujoco_renderer() -> None:
    """Each is tried in a process of its own, because MuJoCo's first choice is final and a bad one aborts."""
    asked = os.environ.get("MUJOCO_GL")
    for renderer in [asked] if asked else ["egl", "osmesa", "glfw"]:
        trial = [sys.executable, "-P", "-c", _RENDER_ONE_FRAME]
        done = subprocess.run(trial, env={**os.environ, "MUJOCO_GL": renderer}, capture_output=True)
        if done.returncode == 0:
            os.environ["MUJOCO_GL"] = renderer
            return
    raise UsageError(
        f"--video: MuJoCo found no renderer{f' with MUJOCO_GL={asked}' if asked else ''}. Install EGL or "
        "OSMesa (on Debian: apt-get install libosmesa6), or leave out --video."
    )


def _with_gauges(frame: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """In the top left corner, a bar for each share in [-1, 1], from a line in the middle."""
    height, half = min(12 * len(shares), frame.shape[0] // 2), frame.shape[1] // 8
    ends = half * shares[np.arange(height) * len(shares) // height, None]
    columns = np.arange(-half, half + 1)
    frame = frame.copy()
    panel = frame[:height, : len(columns)]
    panel[:] = 255
    panel[(columns * ends > 0) & (abs(columns) <= abs(ends))] = SUBGOAL_COLOUR
    panel[:, half] = 0
    return frame


class _Recorder(Instance):
    """Writes the first episode. The file appears only when it is whole."""

    def __init__(self, instance: Instance, path: Path, write_frames: Any, policy: Policy) -> None:
        super().__init__(instance.task)
        self._policy = policy
        self._instance, self._path, self._write_frames = instance, path, write_frames
        self._partial = path.with_name(f".{path.stem}.partial{path.suffix}")
        self._writer: Any = None
        self._episodes = 0

    def facts(self) -> Facts:
        return self._instance.facts()

    def reset(self, seed: int) -> Any:
        result = self._instance.reset(seed)
        self._episodes += 1
        self._record()
        return result

    def step(self, action: Any) -> Any:
        result = self._instance.step(action)
        self._record()
        if self.task.rows and (result[2][0] or result[3][0]):  # the first row plays on while others do
            self._episodes += 1
        return result

    def forget(self) -> None:
        self._instance.forget()

    def _frame(self) -> np.ndarray:
        """With any subgoal: in the scene if the task can draw it, or else as gauges."""
        policy = self._policy
        if isinstance(policy, HierarchicalPolicy) and policy.target is not None:
            target = dict(zip(policy.space.coordinates.tolist(), policy.target[0].tolist(), strict=True))
            if not self._instance.show_subgoal(target):
                return _with_gauges(np.asarray(self._instance.render()), policy.goal[0].numpy())
        return self._instance.render()

    def _record(self) -> None:
        if self._episodes > 1:
            return
        try:
            frame = np.ascontiguousarray(self._frame(), dtype=np.uint8)
        except gym.error.DependencyNotInstalled:
            raise UsageError(f"--video: drawing this task needs pygame. {_INSTALL}") from None
        if self._writer is None:
            self._writer = self._write_frames(
                str(self._partial.absolute()),
                size=(frame.shape[1], frame.shape[0]),
                fps=(self.facts().render_fps or 30) / self.task.action_repeat,
                codec=_CODECS[self._path.suffix.lower()],
                pix_fmt_out="rgb8" if self._path.suffix.lower() == ".gif" else "yuv420p",
                macro_block_size=2,
                ffmpeg_log_level="error",
            )
            self._writer.send(None)
        self._writer.send(frame)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None
            self._partial.replace(self._path)
        self._instance.close()


def recording_env(task: Task, seed: int, path: Path, policy: Policy) -> Instance:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise UsageError(f"--video {path}: give a file name that ends in {' or '.join(SUFFIXES)}.")
    try:
        from imageio_ffmpeg import write_frames
    except ImportError:
        raise UsageError(f"--video needs imageio-ffmpeg. {_INSTALL}") from None
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if uses_mujoco(task.id):
        _choose_mujoco_renderer()
    with contextlib.closing(instance_of(task, seed)) as plain:
        if "rgb_array" not in plain.facts().render_modes:
            raise UsageError(f"--video: {task.id} cannot draw itself. Give it the render mode rgb_array.")
    path.parent.mkdir(parents=True, exist_ok=True)
    drawing = dataclasses.replace(task, kwargs={**task.kwargs, "render_mode": "rgb_array"})
    return _Recorder(instance_of(drawing, seed), path, write_frames, policy)
