"""Simulators with the habits of real ones. As a rule, an episode is 10 steps that earn 10 in all."""

import ctypes
import fcntl
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Plain(gym.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))
    lifetime = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.look(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        self.clock, self.lifetime = self.clock + 1, self.lifetime + 1
        reward = self.reward(action)
        return self.look(), reward, False, False, self.info()

    def look(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)

    def info(self):
        return {}

    def reward(self, action):
        return 1.0


class CommonBlock(Plain):
    """One clock for all instances, as in Fortran."""

    ticks = 0

    def reset(self, **options):
        CommonBlock.ticks = 0
        return super().reset(**options)

    def reward(self, action):
        CommonBlock.ticks += 1
        return CommonBlock.ticks / 5.5


class DefaultWorld(Plain):
    """Bullet without a client's id, and a `close` that disconnects whichever came first."""

    def __init__(self):
        import pybullet

        self.bullet = pybullet
        pybullet.connect(pybullet.DIRECT)

    def reset(self, **options):
        self.bullet.resetSimulation()
        return super().reset(**options)

    def reward(self, action):
        self.bullet.createMultiBody(1, self.bullet.createCollisionShape(self.bullet.GEOM_SPHERE))
        return self.bullet.getNumBodies() / 5.5

    def close(self):
        self.bullet.disconnect()


class OncePerProcess(Plain):
    started = False

    def __init__(self):
        assert not OncePerProcess.started, "the solver cannot be started twice"
        OncePerProcess.started = True


class OneLicence(Plain):
    """One instance on the whole machine."""

    def __init__(self, scratch):
        self.licence = os.open(f"{scratch}/licence", os.O_CREAT)
        fcntl.flock(self.licence, fcntl.LOCK_EX | fcntl.LOCK_NB)


class GlobalNoise(Plain):
    """Draws from NumPy's and C's own generators, when it is built too."""

    def __init__(self):
        self.offset = np.random.normal()

    def reset(self, *, seed=None, options=None):
        ctypes.CDLL(None).srand(seed)
        return super().reset(seed=seed)

    def look(self):
        return np.float32([self.offset + np.random.normal(), ctypes.CDLL(None).rand() / 2**31])


class Drawn(Plain):
    """Its reward is drawn when it is built, perhaps by a torch that it imports only then."""

    def __init__(self, library):
        self.price = __import__("torch").rand(()) if library == "torch" else np.random.random()

    def reward(self, action):
        return self.price

    def info(self):
        return {"success": np.array([3, 1])}


class OwnGenerator(Plain):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def look(self):
        return np.zeros(2, np.float32)

    def reward(self, action):
        return self.generator.random()


class Wanders(Plain):
    def __init__(self, scratch):
        os.chdir(tempfile.mkdtemp(dir=scratch))
        os.environ["OMP_NUM_THREADS"] = "64"


class Spawns(Plain):
    """A forked child, a daemon that leaves the session, and a thread. `scratch` gets their ids."""

    def __init__(self, scratch, joins=False):
        self.child, self.joins = multiprocessing.Process(target=time.sleep, args=[600]), joins
        self.child.start()
        daemon = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True, text=True)
        threading.Thread(target=time.sleep, args=[600]).start()
        with open(f"{scratch}/pids", "a") as file:
            print(os.getpid(), self.child.pid, daemon, file=file)

    def close(self):
        if self.joins:
            self.child.terminate()
            self.child.join()


class BadClose(Plain):
    def __init__(self, how):
        self.how = how

    def close(self):
        {"raise": lambda: 1 / 0, "exit": lambda: sys.exit(3), "crash": os.abort}[self.how]()


class OddValues(Plain):
    """Arrays for numbers, one buffer for every observation, and an info that cannot be pickled."""

    buffer = np.zeros(2)

    def step(self, action):
        self.buffer[:], reward, *_ = super().step(action)
        return self.buffer, np.array([reward]), np.array([False]), np.False_, {"lock": threading.Lock()}


class Breaks(Plain):
    def __init__(self, how, scratch=None):
        self.how, self.scratch = how, scratch

    def reward(self, action):
        if self.lifetime < 25:
            return 1.0
        if self.how == "hang":
            with open(f"{self.scratch}/pids", "a") as file:
                print(os.getpid(), file=file)
            ctypes.PyDLL(None).system(b"sleep 600")  # holding the GIL
        return None if self.how == "none" else sys.exit("STOP 7")


class Wears(Plain):
    """Each episode that a process has begun costs the later ones."""

    episodes: ClassVar = []

    def reset(self, **options):
        self.episodes.append(1)
        return super().reset(**options)

    def reward(self, action):
        return 1 / len(self.episodes)


class Long(Plain):
    def __init__(self, length):
        self.length = length

    def step(self, action):
        self.clock += 1
        return self.look(), -1.0, False, self.clock == self.length, {}


class OldApi(Plain):
    def __init__(self, fault):
        self.fault = fault
        if fault in ("no_seed", "no_options"):
            self.reset = (lambda: None) if fault == "no_seed" else (lambda seed=None: None)

    def reset(self, **options):
        return super().reset(**options)[0] if self.fault == "bare" else super().reset(**options)

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return (
            (observation[:1], reward, False, False, {})
            if self.fault == "short"
            else (observation, reward, False, {})
        )


class Priced(Plain):
    def __init__(self, prices=None, price=1.0):
        self.price = prices.get(1, 0.0) if prices else price

    def reward(self, action):
        return self.price

    def info(self):
        return {"is_success": self.price > 1} if self.clock else {}


class Acts(Plain):
    """Earns the sum of the action."""

    SPACES: ClassVar = {
        "multi": spaces.MultiDiscrete([3, 2, 4], start=[1, 0, -1]),
        "grid": spaces.MultiDiscrete([[2, 3], [3, 2]]),
        "binary": spaces.MultiBinary(3),
        "integers": spaces.Box(-1, 2, (2,), np.int16),
        "float_max": spaces.Box(-np.finfo(np.float32).max, np.finfo(np.float32).max, (1,)),
        "wide": spaces.Box(-1e9, 1e9, (1,)),
        "countless": spaces.Box(0, 10**6, (1,), np.int64),
    }

    def __init__(self, space):
        self.action_space = self.SPACES[space]

    def reward(self, action):
        return float(np.sum(action))


class Masked(Plain):
    """Half the choices are forbidden at random, and playing one raises. `where` is how the mask is given."""

    def __init__(self, where="info", multi=False, camera=False):
        self.where, self.parts = where, 2 if multi else 1
        self.action_space = spaces.MultiDiscrete([4, 4]) if multi else spaces.Discrete(4, start=1)
        if where == "observation":
            own = spaces.Box(0, 255, (5, 5), np.uint8) if camera else Plain.observation_space
            self.observation_space = spaces.Dict(seen=own, action_mask=spaces.MultiBinary(4 * self.parts))
        if where == "method":
            self.action_masks = lambda: self.mask.ravel() > 0

    def look(self):
        self.mask = np.int8([self.np_random.permutation([0, 0, 1, 1]) for _ in range(self.parts)])
        if self.where != "observation":
            return super().look()
        seen = np.full(self.observation_space["seen"].shape, self.clock, self.observation_space["seen"].dtype)
        return {"seen": seen, "action_mask": self.mask.ravel()}

    def info(self):
        return (
            {"action_mask": tuple(self.mask) if self.parts > 1 else self.mask[0]}
            if self.where == "info"
            else {}
        )

    def reward(self, action):
        choices = np.ravel(action - self.action_space.start)
        assert self.mask[range(self.parts), choices].all(), "a forbidden action"
        return 1.0


class Cameras(Plain):
    observation_space = spaces.Dict(
        colour=spaces.Box(0, 255, (6, 5, 3), np.uint8),
        depth=spaces.Box(0, 255, (6, 5), np.uint8),
        joints=Plain.observation_space,
    )

    def look(self):
        pictures = {
            k: self.np_random.integers(256, size=self.observation_space[k].shape, dtype=np.uint8)
            for k in ("colour", "depth")
        }
        return {"joints": super().look(), **pictures}


class Echo(Plain):
    """Say the first number, which is shown in other units."""

    def __init__(self, unit=1.0, discrete=False):
        self.unit = unit
        self.action_space = spaces.Discrete(2) if discrete else Plain.action_space

    def look(self):
        self.truth = super().look()
        return self.truth * np.float32(self.unit)

    def reward(self, action):
        return -abs(float(np.ravel(action)[0] - self.truth[0]))


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1.0):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class OwnAverage(gym.ObservationWrapper):
    average = 0.0

    def observation(self, observation):
        self.average = 0.9 * self.average + 0.1 * observation
        return observation - self.average


class Unseeded(gym.ObservationWrapper):
    def observation(self, observation):
        return observation + np.random.default_rng().normal()


for name, kind in list(globals().items()):
    if isinstance(kind, type) and issubclass(kind, Plain):
        gym.register(f"{name}-v0", kind, max_episode_steps=None if kind is Long else 10)
gym.register("Normalized-v0", lambda: gym.wrappers.NormalizeObservation(Plain()), max_episode_steps=10)
