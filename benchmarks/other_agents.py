"""TD3, CrossQ, PPO and DQN beside Stable-Baselines3's, whose sizes are read from our own settings."""

import contextlib
import math
from typing import Any

from benchmarks.contestants import RANDOM_STEPS, Built, entered, repeating, warmed_up
from benchmarks.training_speed import CORES, TURN_SECONDS, ratios, spread
from ofenet_exp.basics.text import table

WORKLOADS = {
    "TD3, HalfCheetah Bullet": ["agent=td3"],
    "CrossQ, HalfCheetah Bullet, critics 512 wide": ["agent=crossq", "agent.critic_hidden=[512,512]"],
    "PPO, HalfCheetah Bullet": ["agent=ppo"],
    "PPO, CartPole": ["agent=ppo", "env=cartpole"],
    "DQN, CartPole": ["agent=dqn", "env=cartpole"],
    "DQN, CartPole, the Zoo's sizes": [
        *("agent=dqn", "env=cartpole", "agent.hidden=[256,256]"),
        *("agent.train_every=256", "agent.updates=128", "agent.target_every=10"),
    ],
}
_LEAST_STEPS = 200  # in one call, so that Stable-Baselines3's setting up is no part of its time


def ours(cleanup: contextlib.ExitStack, device: str, overrides: list[str]) -> Built:
    """Timed over whole cycles of collecting and learning."""
    session, planned = warmed_up(cleanup, device, ["extractor=dummy", "train.steps=1e6", *overrides])
    cycle = session.trainer.agent.steps_per_cycle
    least = _LEAST_STEPS // (5 if "agent=crossq" in overrides else 1)  # whose steps are long
    steps = cycle * math.ceil(least / cycle)

    def advance() -> None:
        for _ in range(steps // session.trainer.num_envs):
            session.advance()

    advance()
    return repeating(advance, steps), {"config": planned.config, "steps": steps}


def theirs(cleanup: contextlib.ExitStack, device: str, config: dict[str, Any], steps: int) -> Built:
    import numpy as np
    import stable_baselines3 as sb3
    from sb3_contrib import CrossQ
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    from ofenet_exp.envs.build import make_env

    agent, name = config["agent"], config["origin"]["choices"]["agent"]
    env: Any = DummyVecEnv([lambda: make_env(config["env"]["id"], {})] * config["env"]["num_envs"])
    network = agent["hidden"]
    if name == "ppo":
        options = {"n_steps": agent["rollout_steps"], "n_epochs": agent["epochs"]}
        env = VecNormalize(env) if agent["normalize_features"] else env
    elif name == "crossq":
        options, network = {}, {"pi": agent["hidden"], "qf": agent["critic_hidden"]}
    elif name == "td3":
        zeros = np.zeros(env.action_space.shape)
        options = {"action_noise": NormalActionNoise(zeros, zeros + agent["exploration_noise"])}
    else:
        options = {"train_freq": agent["train_every"], "gradient_steps": agent["updates"]}
        options["target_update_interval"] = agent["target_every"]
        options["exploration_initial_eps"] = options["exploration_final_eps"] = agent["final_epsilon"]
    if name != "ppo":
        options["learning_starts"] = RANDOM_STEPS
    model = (CrossQ if name == "crossq" else getattr(sb3, name.upper()))(
        "MlpPolicy",
        env,
        learning_rate=config["optim"]["lr"],
        batch_size=agent["batch_size"],
        policy_kwargs={"net_arch": network},
        seed=0,
        device=device,
        **options,
    )
    model.learn(RANDOM_STEPS + 5)
    return repeating(lambda: model.learn(steps, reset_num_timesteps=False), steps), {}


def against_stable_baselines(device: str, rounds: int) -> None:
    rows = []
    for name, overrides in WORKLOADS.items():
        with entered() as enter:
            we = enter(CORES[0], ours, device, overrides)
            they = enter(CORES[0], theirs, device, we.facts["config"], we.facts["steps"])
            turns = [(we.time(TURN_SECONDS), they.time(TURN_SECONDS)) for _ in range(rounds)]
        own, rival = map(list, zip(*turns, strict=True))
        rows.append((name, spread(own, "{:.0f}"), spread(rival, "{:.0f}"), spread(ratios(own, rival))))
    print(table(("workload", "steps/s", "Stable-Baselines3", "ratio"), rows))
