"""Settings and their values as a paper words them."""

import json
import re
from typing import Any

_KEYS = {
    "agent": "Algorithm",
    "agent.n_critics": "Critics",
    "agent.n_target_critics": "Critics in the target",
    "agent.utd": "Updates per step",
    "agent.actor_value": "Critics' value for the actor",
    "agent.hidden": "Hidden layers",
    "agent.critic_hidden": "Critics' hidden layers",
    "agent.actor": "Actor's network",
    "agent.critic": "Critics' network",
    "agent.head": "Value head",
    "agent.realign": "Realigned to new features",
    "agent.normalize_features": "Normalised inputs",
    "agent.normalize_reward": "Normalised rewards",
    "agent.buffer_size": "Replay capacity",
    "agent.gamma": "Discount γ",
    "agent.worker_gamma": "Worker's discount",
    "agent.tau": "Target update rate τ",
    "agent.n_step": "Steps in a return",
    "agent.recency": "Recency of replay (steps)",
    "agent.alpha": "Initial temperature α",
    "agent.learn_alpha": "Learned temperature",
    "agent.alpha_lr": "Temperature's learning rate",
    "agent.alpha_loss": "Temperature's loss, linear in",
    "agent.actor_lr_share": "Actor's share of the learning rate",
    "agent.q_bias_episodes": "Episodes to measure Q bias",
    "agent.beta1": "Adam's first β",
    "agent.gae_lambda": "GAE λ",
    "agent.clip": "Clipping range",
    "agent.max_grad_norm": "Largest gradient norm",
    "agent.max_kl": "Largest KL divergence",
    "agent.cg_iterations": "Conjugate gradient iterations",
    "agent.decay_steps": "Steps of learning rate decay",
    "agent.icm": "Curiosity (ICM)",
    "agent.icm_bonus": "Curiosity bonus",
    "agent.v_min": "Lowest atom",
    "agent.v_max": "Highest atom",
    "agent.double": "Double Q-learning",
    "agent.dueling": "Dueling network",
    "agent.noisy": "Noisy network",
    "agent.prioritized": "Prioritised replay",
    "agent.target_every": "Target update interval",
    "agent.train_every": "Steps between updates",
    "extractor": "Feature extractor",
    "extractor.units": "Extractor units per layer",
    "extractor.target_dim": "Predicted observation entries",
    "extractor.aux_loss": "Auxiliary loss",
    "extractor.pretrain_steps": "Pretraining updates",
    "extractor.fixed_for": "Steps between encoder copies",
    "optim": "Optimiser",
    "optim.lr": "Learning rate",
    "optim.betas": "Optimiser β",
    "optim.eps": "Optimiser ε",
    "optim.weight_decay": "Weight decay",
    "train.steps": "Environment steps",
    "train.random_steps": "Initial random steps",
    "train.eval_every": "Steps between evaluations",
    "train.eval_episodes": "Episodes per evaluation",
    "train.eval_actions": "Actions in evaluation",
    "env.num_envs": "Parallel environments",
    "env.action_repeat": "Action repeat",
    "env.train_wrappers": "Wrappers in training",
    "env.kwargs.max_episode_steps": "Time limit",
}
# For any other key, word by word.
_GROUPS = {"agent": "", "train": "", "extractor": "extractor", "optim": "optimiser", "env": "environment"}
_WORDS = {
    **dict.fromkeys(("options", "kwargs"), ""),
    **dict.fromkeys(("n", "num"), "number of"),
    **{"lr": "learning rate", "every": "interval", "dim": "size", "eval": "evaluation", "aux": "auxiliary"},
    **{"grad": "gradient", "std": "standard deviation", "min": "minimum", "max": "maximum", "eps": "ε"},
    **{"hidden": "hidden layers", "obs": "observation", "envs": "environments", "coef": "coefficient"},
    **{"kl": "KL", "q": "Q", "mlp": "MLP"},
}
_NAMES = (
    "A2C A3C Adam AdamW C51 CNN CrossQ DDPG DQN DroQ ELU FlashSAC GELU HIRO IMeL MAAC MAPPO MLP OFENet OU "
    "PPO Rainbow REDQ ReLU RLPD RMSprop SAC SALE SGD SiLU SQL TD3 TD7 TRPO XQC"
)
NONE = "none"
_VALUES = {name.lower(): name for name in _NAMES.split()} | {
    "qrdqn": "QR-DQN",
    "simba_v2": "SimbaV2",
    "narrow_flashsac": "Narrow FlashSAC",
    "dummy": NONE,
    "auto": "automatic",
}
_CLASS_PATH = re.compile(r"(?:[A-Za-z_]\w*[.:])+([A-Z]\w*)")


def key_in_words(key: str) -> str:
    if key in _KEYS:
        return _KEYS[key]
    if key.endswith("._target_"):
        return f"{key_in_words(key.removesuffix('._target_'))} class"
    group, *parts = re.split(r"[._]+", key)
    words = " ".join(filter(None, [_GROUPS.get(group, group), *(_WORDS.get(p, p) for p in parts)])) or key
    return words[0].upper() + words[1:] if words[0].isascii() else words


def value_in_words(key: str, shown: str) -> str:
    """`shown` is the value as it would be typed."""
    if key.endswith("_target_") or key in ("agent", "extractor", "optim"):
        return _worded(re.split(r"[.:]", shown)[-1])
    try:
        return _worded(json.loads(shown))
    except ValueError:
        return _worded(shown)


def _worded(value: Any, nested: bool = False) -> str:
    match value:
        case None | []:
            return NONE
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:{'' if nested else ','}}".replace("-", "−")
        case float():
            return re.sub(r"\.0$|(?<=e-)0", "", repr(value)).replace("-", "−")
        case list():
            items = ", ".join(_worded(item, nested=True) for item in value)
            return f"({items})" if nested else items
        case dict():
            name = re.split(r"[.:]", str(value.get("_target_", "")))[-1]
            given = ", ".join(f"{k} {_worded(v, nested=True)}" for k, v in value.items() if k != "_target_")
            return f"{name} ({given})".strip() if given else name or NONE
    if path := _CLASS_PATH.fullmatch(value):
        return path[1]
    return _VALUES.get(value, value)
