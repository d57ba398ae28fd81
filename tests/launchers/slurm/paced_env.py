"""An environment that keeps a run alive, and cheap, for as long as a test needs."""

import os
import time
from pathlib import Path

import gymnasium as gym
from toy_envs import Drift

QUICK_STEPS = 30


class Paced(Drift):
    """While the file `brake` exists, each instance crawls after its first steps, and says so in the log."""

    def __init__(self, brake=None, fault=None):
        super().__init__(fault=fault)
        self.brake = brake

    def step(self, action):
        if self.brake and self.lifetime_steps >= QUICK_STEPS and Path(self.brake).exists():
            if self.lifetime_steps == QUICK_STEPS:
                job = os.environ.get("SLURM_JOB_ID")
                print(f"crawling job={job} gpu={os.environ.get('CUDA_VISIBLE_DEVICES')}", flush=True)
            time.sleep(1)
        return super().step(action)


gym.register("Paced-v0", Paced)
