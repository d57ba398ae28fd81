"""A policy as an ONNX file, which is played against the policy itself before it is written."""

import contextlib
import importlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.nets.sampler import SamplerPolicy
from ofenet_exp.runs.files import write_atomically
from ofenet_exp.training.onnx_graph import NEXT_STATE, STATE, Input, Seat, WholePolicy
from ofenet_exp.training.saved_policy import SavedPolicy

_OPSET = 18
_TRACED_ROWS, _TRIED_ROWS, _TRIED_STEPS = 2, 5, 12
# Rounding may move an action by this share of its range, and may tip a few close choices.
_TOLERANCE, _MOST_TIPPED = 1e-3, 0.1
_OTHERWISE = (
    "In a class of your own, write obs.shape[0] for len(obs), and torch.where for an `if` on a tensor, and "
    "keep nothing from one step to the next. Otherwise play it with load_policy."
)


def write_onnx(policy: SavedPolicy, path: Path) -> list[str]:
    """Returns a line about each input and output."""
    try:
        *_, runtime = map(importlib.import_module, ("onnx", "onnxscript", "onnxruntime"))
    except ModuleNotFoundError:
        raise UsageError(
            "--onnx needs the onnx extra. Install it: pip install 'ofenet-exp[onnx]' (in a checkout: "
            "pip install -e '.[onnx]')."
        ) from None
    whole = WholePolicy(policy).eval()
    content = _converted(whole, {"task": policy.description["env"]["id"], "step": policy.description["step"]})
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
    chooses = isinstance(policy.network, SamplerPolicy) or any(s.codec.spaces.discrete for s in whole.seats)
    if _share_of_other_actions(session, whole, policy) > chooses * _MOST_TIPPED and not whole.draws:
        raise UsageError(
            f"The ONNX graph does not act as the policy does, so it was not written. {_OTHERWISE}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    ends = {"input": session.get_inputs(), "output": session.get_outputs()}
    return [
        f"{side} {end.name}: {_TYPES[end.type]} [{', '.join(['batch', *map(str, end.shape[1:])])}]"
        for side in ends
        for end in ends[side]
    ]


_TYPES = {
    f"tensor({name})": {"float": "float32", "double": "float64"}.get(name, name)
    for name in ("float", "double", "int64", "uint8")
}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter logs what it lacks for other kinds of model, and prints a graph that it cannot finish."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _converted(whole: WholePolicy, facts: Mapping[str, Any]) -> bytes:
    from onnxscript.optimizer import remove_unused_nodes

    generator = np.random.default_rng(0)
    example = [torch.tensor(_drawn(given, _TRACED_ROWS, generator)) for given in whole.inputs]
    rows = torch.export.Dim("batch")
    shapes = ([{0: rows} for _ in example],)
    try:
        with _quietly(), torch.no_grad():
            whole(example)  # IMeL encodes its memory at the first call, and that need not be in the graph
            traced = torch.export.export(whole, (example,), dynamic_shapes=shapes, strict=False)
            # Its optimiser takes a constant such as 1e-9 for zero. A runtime has an optimiser of its own.
            program = torch.onnx.export(
                traced,
                input_names=[given.name for given in whole.inputs],
                output_names=whole.outputs,
                dynamic_shapes=shapes,
                opset_version=_OPSET,
                optimize=False,
                verbose=False,
            )
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(f"torch cannot turn this policy into ONNX: {cause} {_OTHERWISE}") from error
    assert program
    remove_unused_nodes(model := program.model)
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the user's paths
    model.metadata_props.update({key: str(value) for key, value in facts.items()})
    return program.model_proto.SerializeToString()


def _drawn(given: Input, rows: int, generator: np.random.Generator) -> np.ndarray:
    own, shape = given.description, (rows, *given.shape)
    if given.name == STATE:
        return np.zeros(shape, np.float32)
    if "shape" not in own:
        return generator.integers(own["n"], size=shape) + np.array(own["start"])
    if given.is_image:
        return generator.integers(256, size=shape, dtype=np.uint8)
    return (generator.normal(size=shape) * (generator.random(shape) < 0.7)).astype(np.float32)


def _nested(description: Mapping[str, Any], leaves: Iterator[np.ndarray]) -> Any:
    if description["kind"] == "dict":
        return {key: _nested(part, leaves) for key, part in description["parts"]}
    return (
        tuple(_nested(part, leaves) for part in description["parts"])
        if "parts" in description
        else next(leaves)
    )


def _arguments(seat: Seat, feed: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
    """The observations and the masks, as `load_policy` takes them."""
    leaves = (feed[part.name] for part in seat.parts)
    mask = feed[seat.mask.name] if seat.mask and seat.codec.spaces.masked else None
    return _nested(seat.codec.description["observation"], leaves), mask


def _share_of_other_actions(session: Any, whole: WholePolicy, policy: SavedPolicy) -> float:
    """On made-up observations, in a batch of another size than the traced one."""
    generator, differing = np.random.default_rng(1), []
    state: dict[str, np.ndarray] = {}
    policy.reset()
    for _ in range(_TRIED_STEPS):
        feed = {given.name: _drawn(given, _TRIED_ROWS, generator) for given in whole.inputs} | state
        results = dict(zip(whole.outputs, session.run(whole.outputs, feed), strict=True))
        state = {STATE: results[NEXT_STATE]} if whole.remembers else {}
        given = {seat.agent: _arguments(seat, feed) for seat in whole.seats}
        if None in given:
            expected: Any = {None: policy(*given[None])}
        else:
            expected = policy(*({agent: both[n] for agent, both in given.items()} for n in range(2)))
        for seat in whole.seats:
            own = seat.codec.description["action"]
            allowed = _TOLERANCE * np.subtract(own["high"], own["low"]) if own["kind"] == "box" else 0
            close = abs(results[seat.output] - expected[seat.agent]) <= allowed
            differing += list(~close.reshape(_TRIED_ROWS, -1).all(1))
    policy.reset()
    return float(np.mean(differing))
