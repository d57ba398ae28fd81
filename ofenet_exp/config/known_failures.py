"""Built-in pairs that fail on a built-in task. Their defaults stay, since stored sweeps are found by them."""

from typing import Any, NamedTuple

from ofenet_exp.config import dotted_keys
from ofenet_exp.runs.folder import Config


class _Failure(NamedTuple):
    settings: dict[str, Any]  # it is known only where all of these hold
    note: str


_OFENET = {"extractor._target_": "ofenet_exp.extractors.ofenet.OFENet"}
_FAILURES = [
    _Failure(
        {"env.id": "Acrobot-v1", "agent.noisy": True, "agent.dueling": True},
        "On Acrobot, Rainbow's noisy dueling network can stop exploring before it has seen the goal, and "
        "end at -500. Add agent.noisy=false, with which that is rarer.",
    ),
    _Failure(
        {
            "env.id": "Pendulum-v1",
            "agent._target_": "ofenet_exp.agents.ppo.PPO",
            **_OFENET,
            "extractor.updates_per_step": 1,
            "agent.features_first": False,
        },
        "On Pendulum, PPO often loses its policy, since OFENet's features move after each of its updates. "
        "Add agent.features_first=true.",
    ),
    _Failure(
        {
            "env.id": "Pendulum-v1",
            "agent._target_": "ofenet_exp.agents.trpo.TRPO",
            **_OFENET,
            "extractor.updates_per_step": 1,
        },
        "On Pendulum, TRPO often loses its policy while OFENet's features keep moving. Add "
        "extractor.updates_per_step=0, which holds them still after pretraining.",
    ),
    _Failure(
        {"env.id": "Acrobot-v1", "agent._target_": "ofenet_exp.agents.dqn.DQN", "agent.n_step": 1, **_OFENET},
        "On Acrobot, DQN with OFENet often finds the goal and loses it again. Add agent.n_step=4.",
    ),
    _Failure(
        {
            "env.id": "Pendulum-v1",
            "agent._target_": "ofenet_exp.agents.td7.TD7",
            "extractor._target_": "ofenet_exp.extractors.dummy.Dummy",
        },
        "On Pendulum, TD7 without an extractor sticks at full torque and does not learn. Use extractor=sale, "
        "or agent=td3 as the plain baseline.",
    ),
    _Failure(
        {
            "env.id": "Pendulum-v1",
            "agent._target_": "ofenet_exp.agents.redq.REDQ",
            "agent.utd": 1,
            "train.steps": 2500,
        },
        "Pendulum's 2,500 steps suit REDQ, and are too few for SAC to learn. Add train.steps=7500.",
    ),
    _Failure(
        {"env.id": "ofenet/PointMaze-v0", "agent._target_": "ofenet_exp.agents.hiro.HIRO", **_OFENET},
        "In this maze, HIRO with OFENet usually misses the way round the wall. Use extractor=dummy.",
    ),
]


def notes_on(config: Config) -> list[str]:
    def holds(key: str, value: Any) -> bool:
        return dotted_keys.has(config, key) and dotted_keys.lookup(config, key) == value

    return [note for settings, note in _FAILURES if all(holds(*each) for each in settings.items())]
