"""Starting a run from the extractor of an earlier one."""

import hashlib
from pathlib import Path

import torch
from torch import Tensor

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.interfaces import Extractor
from ofenet_exp.training.policy_file import read_policy
from ofenet_exp.training.stored_names import load_weights, stored_weights


def _extractor_weights(path: Path) -> dict[str, Tensor]:
    weights, prefix = read_policy(path)[1], "extractor."
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def digest(path: Path) -> str:
    weights = sorted(_extractor_weights(path).items())
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for _, tensor in weights)).hexdigest()[:16]


def check_fit(extractor: Extractor, settings: dict[str, object], path: Path) -> None:
    def shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
        return {key: w.shape for key, w in weights.items() if not key.startswith(extractor.transfer_may_skip)}

    description = read_policy(path)[0]
    stored = description["extractor"]["arguments"]
    same_meaning = all(stored.get(key) == settings.get(key) for key in extractor.transfer_must_match)
    if not same_meaning or shapes(_extractor_weights(path)) != shapes(stored_weights(extractor)):
        raise UsageError(
            f"extractor.pretrained={path}: it does not fit this extractor. It was trained on "
            f"{description['env']['id']} as {description['extractor']['class']} with {stored}. "
            "Use the same sizes, batch_norm and activation."
        )


def load_pretrained(extractor: Extractor, path: Path, expected_digest: str) -> None:
    if digest(path) != expected_digest:
        raise UsageError(
            f"{path} has changed since this run was launched. Launch again to use it as it is now."
        )
    own, stored = stored_weights(extractor), _extractor_weights(path)
    fitting = {name: w for name, w in stored.items() if name in own and w.shape == own[name].shape}
    load_weights(extractor, own | fitting)
