"""What a column holds, as far as its name says."""

import re

from ofenet_exp.report.inputs.trials import RETURN, TRAINING_RETURN

_RETURN = re.compile(r"\b(returns?|rewards?|rew|ret|scores?)\b")
_SUCCESS = re.compile(r"\bsuccess(es)?\b")
_EVALUATION = re.compile(r"\b(eval\w*|test\w*|val|valid\w*)\b")
_TRAINING = re.compile(
    r"\b(train\w*|rollout|expl\w*|sampler|runners|(ep|episode|episodic) (rew|ret|score)\w*)\b"
)
_SOMETHING_ELSE = re.compile(
    r"\b(loss(es)?|len|lengths?|entropy|alpha|time|fps|kl|std|stdev|var|max|min|best|q|success(es)?)\b"
)
# Columns in which the episodes of one evaluation differ
_OF_AN_EPISODE = re.compile(
    r"((eval|test) )?(ep|episode|trial)s?( (\w+))?|(wall )?(time|t|l|len|length)|timestamp|(is )?success"
)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def logged_as(name: str, is_called_a_return: bool) -> str | None:
    """None where only the user can know. A name that tells nothing yields to their word, or the format's."""
    words = _words(name)
    if _SUCCESS.search(words) and (_EVALUATION.search(words) or words == "successes"):
        return "eval/success"
    if _SOMETHING_ELSE.search(words):
        return None
    if is_called_a_return or _RETURN.search(words):
        if _EVALUATION.search(words):
            return RETURN
        if _TRAINING.search(words):
            return TRAINING_RETURN
    return RETURN if is_called_a_return else None


def is_of_an_episode(name: str) -> bool:
    return bool(_OF_AN_EPISODE.fullmatch(_words(name))) or not name or name.startswith("unnamed")
