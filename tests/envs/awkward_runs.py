"""Tiny runs on the tasks of `awkward`."""

from support import TESTS, tiny, untimed_metrics

HERE = TESTS / "envs"


def on(name, agent="sac", extractor="dummy", **kwargs):
    sizes = [text for text in tiny(agent, extractor) if not text.startswith("env.kwargs")]
    given = [
        f"env.kwargs.{key}={value if isinstance(value, int | float) else repr(str(value))}"
        for key, value in kwargs.items()
    ]
    return [*sizes, "env=gym", f"env.id=awkward:{name}-v0", "train.eval_every=25", *given]


def returns(run, kind="return"):
    """Every distinct one, of training and evaluation."""
    return {
        round(value, 4)
        for row in untimed_metrics(run)
        for key, value in row.items()
        if key.endswith(f"/{kind}")
    }
