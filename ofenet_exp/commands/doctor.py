"""`ofenet doctor`."""

import argparse
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

import torch

from ofenet_exp.backends.cpu import native
from ofenet_exp.basics.text import counted, printable, size
from ofenet_exp.launchers import allocation, gpu_support
from ofenet_exp.launchers.machine import Machine
from ofenet_exp.launchers.slurm import scheduler
from ofenet_exp.launchers.slurm.batch import array_limit, longest_minutes, submit_limit
from ofenet_exp.tracking.settings import NO_LOGIN

_SLURM_COMMANDS = ("sbatch", "srun", "squeue", "scancel", "scontrol", "sinfo")
_SIMULATORS = {
    "bullet": "pybullet_envs_gymnasium",
    "mujoco": "mujoco",
    "box2d": "Box2D",
    "atari": "ale_py",
    "dmc": "dm_control",
}
_WANDB_SECONDS = 60
_NO_KEY = 3
_ASK_WANDB = """
import sys, wandb
try:
    sys.exit(0 if wandb.login(prompt=False, verify={verify}) else {no_key})
except Exception as error:
    sys.exit(" ".join(str(error).split()))
"""


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "BROKEN"]
    text: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--online", action="store_true", help="also ask wandb's server to accept the login")


def _machine() -> Iterator[Finding]:
    machine = Machine.here()
    share = (
        f"{counted(machine.cores, 'core')}, {size(machine.memory)} and {counted(len(machine.gpus), 'GPU')}"
    )
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    yield Finding("ok", f"{versions}. A local launch has {share}.")


def _gpus() -> Iterator[Finding]:
    if allocation.lacks_gpus():
        yield Finding("note", f"{allocation.NO_GPU}.")
        return
    own = Machine.here().gpus
    troubles = [trouble for trouble in gpu_support.diagnose() if trouble.gpu in (None, *own)]
    for trouble in troubles:
        where = f"GPU {trouble.gpu}: " if trouble.gpu else ""
        yield Finding("note" if trouble.kind == "cpu build" else "BROKEN", where + trouble.text)
    if all(trouble.gpu for trouble in troubles):
        for index, gpu in enumerate(gpu_support.visible_gpus()):
            if gpu in own and gpu not in [trouble.gpu for trouble in troubles]:
                yield Finding(
                    "ok", f"GPU {gpu}: torch has kernels for the {torch.cuda.get_device_name(index)}."
                )
    if not (own or troubles):
        yield Finding("note", "None is visible, so local runs use the CPU. For SLURM's, run this under srun.")


def _kernels() -> Iterator[Finding]:
    built, instructions = native.build(), native.own_instructions()
    if built.library:
        yield Finding("ok", f"Built for {instructions}.")
    elif built.trouble:
        yield Finding("note", built.trouble)
    elif instructions in native.INSTRUCTION_SETS:
        yield Finding("note", "OFENET_NO_KERNELS turns them off. Unset it to train faster.")
    else:
        yield Finding("note", "They need AVX2, so runs here do without.")


def _simulators() -> Iterator[Finding]:
    present = [extra for extra, module in _SIMULATORS.items() if importlib.util.find_spec(module)]
    if present:
        yield Finding("ok", f"Installed: {', '.join(present)}.")
    if absent := ",".join(extra for extra in _SIMULATORS if extra not in present):
        yield Finding("note", f"For the other simulators, in a checkout: pip install -e '.[{absent}]'")


def _slurm_limits() -> list[str]:
    minutes, jobs = longest_minutes(None), submit_limit()
    return [
        *([f"you may submit {counted(jobs, 'job')}, which train a larger sweep in turn"] if jobs else []),
        f"an array takes {counted(array_limit(), 'job')}",
        f"the default partition allows {counted(minutes, 'minute')}"
        if minutes is not None
        else "no default partition limits the time",
    ]


def _slurm() -> Iterator[Finding]:
    missing = [command for command in _SLURM_COMMANDS if not shutil.which(command)]
    if len(missing) == len(_SLURM_COMMANDS):
        yield Finding("note", "Its commands are not on the PATH. For launcher=slurm, use a login node.")
        return
    if missing:
        yield Finding("BROKEN", f"Not on the PATH: {', '.join(missing)}. Add the folder of SLURM's commands.")
        return
    try:  # the limits fall back on stock values, which would pass for this cluster's
        scheduler.call("scontrol", "show", "config")
        scheduler.call("sinfo", "--noheader")
    except scheduler.SlurmError as error:
        yield Finding("BROKEN", f"{error}. Check SLURM_CONF and `scontrol ping`, or use launcher=local.")
    else:
        yield Finding("ok", f"It answers: {'; '.join(_slurm_limits())}.")


def _wandb(online: bool) -> Iterator[Finding]:
    # Unless it is silent, a login asks the server for the name to greet, even with verify=False.
    quiet = {"WANDB_MODE": "online", "WANDB_SILENT": "true", "WANDB_ERROR_REPORTING": "false"}
    command = [sys.executable, "-P", "-c", _ASK_WANDB.format(verify=online, no_key=_NO_KEY)]
    try:
        answer = subprocess.run(
            command, env=os.environ | quiet, input="", capture_output=True, text=True, timeout=_WANDB_SECONDS
        )
    except subprocess.TimeoutExpired:
        yield Finding("BROKEN", f"No answer in {_WANDB_SECONDS} s. Without internet, use wandb.mode=offline.")
        return
    if answer.returncode == _NO_KEY:
        yield Finding("note", f"For dashboards only: {NO_LOGIN}.")
    elif answer.returncode:
        said = answer.stderr.strip().rpartition("\n")[2].rstrip(".") or f"Exit status {answer.returncode}"
        remedy = "Check WANDB_* and the network, run `wandb login --relogin`, or use wandb.mode=offline."
        yield Finding("BROKEN", f"{said}. {remedy}")
    else:
        yield Finding(
            "ok", "The server accepts the login." if online else "A key is stored; --online tries it."
        )


def run(args: argparse.Namespace) -> int:
    checks = {
        "machine": _machine(),
        "GPU": _gpus(),
        "C kernels": _kernels(),
        "tasks": _simulators(),
        "SLURM": _slurm(),
        "wandb": _wandb(args.online),
    }
    broken = False
    for subject, findings in checks.items():
        for verdict, text in findings:
            print(f"{verdict:<6}  {subject:<9}  {printable(text)}", flush=True)
            broken |= verdict == "BROKEN"
    return int(broken)
