"""Recording an episode without a display."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ofenet_exp.envs.build import make_env_or_explain
from ofenet_exp.errors import UsageError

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


class _Recorder(gym.Wrapper):
    """Writes the first episode. The file appears only when it is whole."""

    def __init__(self, env: gym.Env, path: Path, write_frames: Any) -> None:
        super().__init__(env)
        self._path, self._write_frames = path, write_frames
        self._partial = path.with_name(f".{path.stem}.partial{path.suffix}")
        self._writer: Any = None
        self._episodes = 0

    def reset(self, **options: Any) -> Any:
        result = super().reset(**options)
        self._episodes += 1
        self._record()
        return result

    def step(self, action: Any) -> Any:
        result = super().step(action)
        self._record()
        return result

    def _record(self) -> None:
        if self._episodes > 1:
            return
        try:
            frame = np.ascontiguousarray(self.env.render(), dtype=np.uint8)
        except gym.error.DependencyNotInstalled:
            raise UsageError(f"--video: drawing this task needs pygame. {_INSTALL}") from None
        if self._writer is None:
            self._writer = self._write_frames(
                str(self._partial.absolute()),
                size=(frame.shape[1], frame.shape[0]),
                fps=self.metadata.get("render_fps") or 30,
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
        super().close()


def recording_env(env_id: str, kwargs: Mapping[str, Any], path: Path) -> gym.Env:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise UsageError(f"--video {path}: give a file name that ends in {' or '.join(SUFFIXES)}.")
    try:
        from imageio_ffmpeg import write_frames
    except ImportError:
        raise UsageError(f"--video needs imageio-ffmpeg. {_INSTALL}") from None
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if env_id in gym.registry and "mujoco" in str(gym.registry[env_id].entry_point):
        _choose_mujoco_renderer()
    env = make_env_or_explain(env_id, kwargs)
    env.close()
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise UsageError(f"--video: {env_id} cannot draw itself. Give it the render mode rgb_array.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return _Recorder(make_env_or_explain(env_id, {**kwargs, "render_mode": "rgb_array"}), path, write_frames)
