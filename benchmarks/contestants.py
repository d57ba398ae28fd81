"""Each contestant lives in its own process, on one core, and works only when it is told to."""

import contextlib
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from benchmarks import floor

ENV_ID = "HalfCheetahBulletEnv-v0"
RANDOM_STEPS = 2_000
Work = Callable[[float], float]  # from seconds to spend, to a rate
Built = tuple[Work, dict[str, Any]]


def repeating(
    step: Callable[[], object], steps_each: int = 1, clock: Callable[[], float] = time.perf_counter
) -> Work:
    def work(seconds: float) -> float:
        began, count = clock(), 0
        while clock() - began < seconds:
            step()
            count += steps_each
        return count / (clock() - began)

    return work


def open_session(cleanup: contextlib.ExitStack, *overrides: str) -> tuple[Any, Any]:
    """A real run in a temporary folder, ready to advance, and its plan."""
    from ofenet_exp.config.source import ConfigSource
    from ofenet_exp.sweep.launch import prepare
    from ofenet_exp.training.session import Session

    root = cleanup.enter_context(tempfile.TemporaryDirectory())
    base = [
        f"root={root}",
        "env=halfcheetah_bullet",
        f"train.random_steps={RANDOM_STEPS}",
        "wandb.mode=disabled",
    ]
    (planned,) = prepare(ConfigSource(), [*base, *overrides])[0].runs
    cleanup.enter_context(planned.run.lock())
    planned.enqueue(launcher="benchmark")
    session = Session(planned.run, lambda: None, print)
    session.open(cleanup)
    return session, planned


def fill(buffer: Any, transitions: int) -> None:
    """Repeat the buffer's real rows, since simulating a million takes a quarter of an hour."""
    real = buffer.table[: buffer.count].clone()
    while buffer.count < transitions:
        buffer.append(real[: transitions - int(buffer.count)])


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def warmed_up(cleanup: contextlib.ExitStack, device: str, overrides: list[str]) -> tuple[Any, Any]:
    quiet = ["train.eval_every=1e9", "extractor.pretrain_steps=500"]  # the peers do not evaluate either
    session, planned = open_session(cleanup, f"device={device}", *quiet, *overrides)
    while session.trainer.phase != "training":
        session.advance()
    return session, planned


def product(cleanup: contextlib.ExitStack, device: str, overrides: list[str], stored: int = 0) -> Built:
    session, planned = warmed_up(cleanup, device, overrides)
    for _ in range(3):  # any graph is captured here
        session.advance()
    base = peak_bytes()
    if stored:
        fill(session.trainer.agent.buffer, stored)
        session.checkpoint()
    spaces = planned.checked.spaces
    facts = {
        "flops": floor.step_flops(planned.config, spaces.obs_size, spaces.action_size),
        "base_bytes": base,
        "raw_bytes": 4 * stored * (2 * spaces.obs_size + spaces.action_size + 2),
    }
    return repeating(session.advance), facts


def peer(
    cleanup: contextlib.ExitStack, device: str, library: str, droq: bool = False, env_id: str = ENV_ID
) -> Built:
    import importlib

    from ofenet_exp.envs.build import make_env

    network: dict[str, Any] = {"net_arch": [256, 256]}
    schedule = {"gradient_steps": 1}
    if droq:
        network.update(dropout_rate=0.01, layer_norm=True)
        schedule.update(gradient_steps=20, policy_delay=20)
    model = importlib.import_module(library).SAC(
        "MlpPolicy",
        make_env(env_id, {}),
        learning_starts=RANDOM_STEPS,
        batch_size=256,
        policy_kwargs=network,
        seed=0,
        device=device,
        **schedule,
    )
    model.learn(RANDOM_STEPS + 5)  # compiling is not timed
    steps = 4 if droq else 40
    return repeating(lambda: model.learn(steps, reset_num_timesteps=False), steps), {}


def machine(cleanup: contextlib.ExitStack, device: str) -> Built:
    return lambda seconds: floor.matrix_rate(seconds, device), {}


def _serve(line: Connection, core: int, build: Callable[..., Built], arguments: tuple[Any, ...]) -> None:
    os.sched_setaffinity(0, {core})
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with contextlib.ExitStack() as cleanup:
        work, facts = build(cleanup, *arguments)
        line.send(facts)
        while seconds := line.recv():
            line.send((work(seconds), peak_bytes()))


class Contestant:
    def __init__(self, core: int, build: Callable[..., Built], *arguments: Any) -> None:
        self._line, far_end = multiprocessing.Pipe()
        spawn = multiprocessing.get_context("spawn")
        self._process = spawn.Process(target=_serve, args=(far_end, core, build, arguments), daemon=True)
        self._process.start()
        far_end.close()
        self.facts = self._line.recv()
        self.peak_bytes = 0

    def begin(self, seconds: float) -> None:
        self._line.send(seconds)

    def rate(self) -> float:
        rate, self.peak_bytes = self._line.recv()
        return rate

    def time(self, seconds: float) -> float:
        self.begin(seconds)
        return self.rate()

    def close(self) -> None:
        self._line.send(0)
        self._process.join()


@contextlib.contextmanager
def entered() -> Iterator[Callable[..., Contestant]]:
    """Yields a way to start contestants, and ends them all afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(contextlib.closing(Contestant(*arguments)))
