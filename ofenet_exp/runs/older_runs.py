"""What stored runs meant by the settings that they lack, and by names that have since changed.

Rows are only ever added. A default may then change freely, since every reader sees complete settings.
"""

from collections.abc import Iterable, Mapping
from typing import Any

_AGENTS = "ofenet_exp.agents."
_Q_LEARNERS = ("dqn.DQN", "c51.C51", "qrdqn.QRDQN")
_ACTOR_CRITICS = ("redq.REDQ", "td3.TD3", "crossq.CrossQ")
_SOFT = ("redq.REDQ", "crossq.CrossQ")
_OFF_POLICY = ("redq.REDQ", "td3.TD3", "sql.SoftQ", *_Q_LEARNERS)
_ON_POLICY = ("on_policy.OnPolicy", "ppo.PPO", "a2c.A2C", "a3c.A3C", "trpo.TRPO", "imel.IMeL")
_TEAMS = ("team.Team", "mappo.IndependentPPO", "mappo.MAPPO", "maac.MAAC")


def _agents(classes: Iterable[str], key: str, value: Any) -> list[tuple[str, str, Any]]:
    return [(_AGENTS + name, key, value) for name in classes]


def _all_of(classes: Iterable[str], **values: Any) -> list[tuple[str, str, Any]]:
    return [row for key, value in values.items() for row in _agents(classes, key, value)]


# The class or section, the key that was added to it, and the value that older runs had. "" is the top level.
ADDED_KEYS: list[tuple[str, str, Any]] = [
    ("", "deterministic", True),
    ("", "tf32", False),
    ("", "tensorboard", False),
    ("env", "name", None),
    ("env", "eval_kwargs", {}),
    ("env", "wrappers", []),
    ("env", "action_repeat", 1),
    ("env", "action_masks", False),
    ("env", "isolation", "auto"),
    ("env", "api", "gymnasium"),
    ("wandb", "tags", []),
    ("wandb", "notes", None),
    *_agents(_OFF_POLICY, "normalize_features", False),
    *_agents(["ppo.PPO"], "features_first", False),
    *_agents(_TEAMS, "tanh_actor", False),
    *_agents([*_OFF_POLICY, *_ON_POLICY, "hiro.HIRO"], "realign", False),
    *_agents(["td7.TD7"], "least_slope", 0.0),
    *_agents(["crossq.CrossQ"], "alpha_loss", "log_alpha"),
    *_agents(_Q_LEARNERS, "last_activation", "relu"),
    ("env", "train_wrappers", []),
    ("env", "success", "last"),
    ("env", "replace_limit", False),
    ("train", "eval_actions", "deterministic"),
    ("ofenet_exp.extractors.cnn.CNN", "channels", None),
    ("ofenet_exp.extractors.cnn.CNN", "brightest", 255),
    *_agents(_ACTOR_CRITICS, "reset_every", None),
    *_agents(_ACTOR_CRITICS, "recency", None),
    ("torch.optim.Adam", "decoupled_weight_decay", False),  # older releases of torch lack it
    *_all_of(_ACTOR_CRITICS, head="scalar", target_value="min", normalize_rewards="none", project="none"),
    *_all_of(_ACTOR_CRITICS, decay_steps=None, decay="linear", final_lr_share=0.02),
    *_all_of(_ACTOR_CRITICS[:2], actor="mlp", critic="mlp", critic_hidden=None, target="copy", beta1=None),
    *_all_of(_ACTOR_CRITICS[1:], utd=1, n_target_critics=None, dropout=0.0, layer_norm=False),
    *_all_of(_SOFT, actor_first=False, actor_statistics="own", min_log_std=-20.0, log_std_bound="clip"),
    *_all_of(_SOFT, noise_steps=1, entropy_per_action=-1.0, entropy_in_target=True),
    *_all_of(["redq.REDQ"], policy_delay=None, alpha_loss="log_alpha"),
    *_all_of(["td3.TD3"], actor_value="first"),
    *_all_of(
        ["crossq.CrossQ"], actor="renormed", critic="renormed", target="joint", tau=0.005, realign=False
    ),
    *_all_of(["crossq.CrossQ"], n_critics=2, actor_value="min", learn_alpha=True, alpha_lr=None),
    *_all_of(["crossq.CrossQ"], q_bias_episodes=0),
    ("", "precision", "float32"),
]
# Stored configs and users' YAML files name classes by these paths.
MOVED_CLASSES = {
    "ofenet_exp.sweep.local.LocalLauncher": "ofenet_exp.launchers.local.LocalLauncher",
    "ofenet_exp.sweep.slurm.launcher.SlurmLauncher": "ofenet_exp.launchers.slurm.launcher.SlurmLauncher",
}


def older_values(*owners: str) -> dict[str, Any]:
    """Of the keys that were added to these classes or sections."""
    return {key: value for owner, key, value in ADDED_KEYS if owner in owners}


def with_present_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {**section, "_target_": MOVED_CLASSES[section["_target_"]]}
        if isinstance(section, dict) and str(section.get("_target_")) in MOVED_CLASSES
        else section
        for name, section in config.items()
    }


def with_added(config: Mapping[str, Any], added: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """`added` has values by section, for the keys that the config lacks."""
    return {
        name: section | {key: value for key, value in added[name].items() if key not in section}
        if name in added and isinstance(section, dict)
        else section
        for name, section in config.items()
    }


def completed(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config as this release would have written it."""
    config = with_present_paths(stored)
    added = {
        name: older_values(str(section.get("_target_", name)))
        for name, section in config.items()
        if isinstance(section, dict)
    }
    return with_added(config, added) | {key: v for key, v in older_values("").items() if key not in config}
