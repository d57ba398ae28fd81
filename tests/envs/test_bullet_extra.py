"""Bullet is optional, and only its own tasks load it."""

import subprocess
import sys

import gymnasium as gym
import pytest

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.build import MissingExtra, make_env_or_explain

MINE = """
import gymnasium as gym
gym.register("Mine-v0", lambda: gym.make("HopperBulletEnv-v0"))
gym.register("Direct-v0", lambda: __import__("pybullet"))
"""


@pytest.fixture
def without_bullet(tmp_path, monkeypatch):
    for name in ("pybullet", "pybullet_envs_gymnasium"):
        monkeypatch.setitem(sys.modules, name, None)
    before = dict(gym.registry)
    for env_id in [env_id for env_id in before if "BulletEnv" in env_id]:
        del gym.registry[env_id]
    (tmp_path / "on_bullet.py").write_text(MINE)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("on_bullet", None)
    gym.registry.clear()
    gym.registry.update(before)


@pytest.mark.parametrize(
    "env_id",
    [
        "AntBulletEnv-v0",
        "pybullet_envs_gymnasium:AntBulletEnv-v0",
        "on_bullet:Mine-v0",
        "on_bullet:Direct-v0",
    ],
)
def test_without_it_a_task_that_needs_it_names_the_extra(without_bullet, env_id):
    with pytest.raises(MissingExtra, match="it needs the bullet extra"):
        make_env_or_explain(env_id, {})


def test_without_it_other_tasks_and_other_mistakes_are_as_ever(without_bullet):
    make_env_or_explain("Pendulum-v1", {}).close()
    for env_id, advice in {
        "Pendulun-v1": "Did you mean",
        "absent:MyBulletEnv-v0": "Install the module",
    }.items():
        with pytest.raises(UsageError, match=advice):
            make_env_or_explain(env_id, {})


def test_it_is_loaded_only_once_a_task_makes_one_of_its_ids(tmp_path):
    (tmp_path / "on_bullet.py").write_text(MINE)
    script = """
import sys
from ofenet_exp.envs.build import make_env
make_env("Pendulum-v1", {})
assert "pybullet" not in sys.modules
make_env("on_bullet:Mine-v0", {}).reset()
assert "pybullet" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
