"""What a column holds, as far as its name says."""

import re

from ofenet_exp.report.inputs.trials import RETURN, TRAINING_RETURN

_RETURN = re.compile(r"\b(returns?|rewards?|rew|ret|scores?)\b")
_EVALUATION = re.compile(r"\b(eval\w*|test\w*|val|valid\w*)\b")
_TRAINING = re.compile(r"\b(train\w*|rollout|expl\w*|sampler|runners|ep|eprew\w*|episod\w+|policy reward)\b")
_SUCCESS = re.compile(r"successes|(eval\w*|test) ((mean|avg|is|episode) )*success(es)?( (rate|mean))*")
_SOMETHING_ELSE = re.compile(
    r"\b(loss(es)?|(ep)?len\w*|entropy|alpha|time|fps|kl|std\w*|se|sem|sd|var(iance)?|max|min|best|q|ctrl"
    r"|success(es)?|steps)\b"
)
# Columns in which the episodes of one evaluation differ, or that count and time one run
_OF_ONE_RUN = re.compile(
    r"((eval|test) )?(ep|episode)s?( (num|number|index|idx|id|len|length|time|success|seed))?|(is )?success"
    r"|t|l|len|length|(.* )?(time|timestamp|fps|elapsed|num episodes)|unnamed.*|"
)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_a_phase(name: str) -> bool:
    return any(pattern.search(_words(name)) for pattern in (_EVALUATION, _TRAINING))


def logged_as(name: str, is_called_a_return: bool) -> str | None:
    """None where only the user can know. A name that tells nothing yields to their word, or the format's."""
    words = _words(name)
    if _SUCCESS.fullmatch(words):
        return "eval/success"
    if _SOMETHING_ELSE.search(words):
        return None
    if is_called_a_return or _RETURN.search(words):
        if _EVALUATION.search(words):
            return RETURN
        if _TRAINING.search(words):
            return TRAINING_RETURN
    return RETURN if is_called_a_return else None


def varies_in_one_run(name: str) -> bool:
    return bool(_OF_ONE_RUN.fullmatch(_words(name)))
