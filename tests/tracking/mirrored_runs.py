"""Run folders that are filled without training, and ways to compare them with their copies."""

import contextlib
import uuid

import psutil
from support import ofenet

from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.identity import arm_folder_name, arm_label
from ofenet_exp.runs.metrics import MetricsLog


def make_run(
    root, extractor="ofenet", seed=0, env="Pendulum-v1", lr=None, mode="auto", tensorboard=False, edits=()
):
    """`edits` adds keys to sections, as a YAML file does: they do not count as typed."""
    config = {
        "name": "study",
        "seed": seed,
        "tensorboard": tensorboard,
        "env": {"id": env},
        "extractor": {"_target_": extractor},
        "optim": {"lr": lr or 0.001},
        "wandb": {"mode": mode, "project": "paper", "entity": None},
        "origin": {"choices": {"env": "gym", "extractor": extractor}, "typed": ["optim.lr"] if lr else []},
    }
    config |= {section: config[section] | keys for section, keys in dict(edits).items()}
    run = Run(root / "study" / arm_folder_name(config) / f"seed{seed}")
    run.path.mkdir(parents=True)
    run.freeze(config)
    run.log_path.touch()
    run.mark("queued", uid=uuid.uuid4().hex[:16], env=env, label=arm_label(config))
    return run


def curve(last_step, offset=0.0):
    """Two rows at every tenth step."""
    return [
        {"step": step, name: offset + step}
        for step in range(10, last_step + 1, 10)
        for name in ("train/return", "eval/return")
    ]


def record(run, rows, state, reason=None):
    """Replace the record, as a resume does, and say how the run stands."""
    with contextlib.closing(MetricsLog(run.metrics_path, keep=0)) as log:
        for row in rows:
            log.write(row["step"], row)
    returns = [row["eval/return"] for row in rows if "eval/return" in row]
    run.mark(state, reason, step=rows[-1]["step"], **{"return": returns[-1] if returns else None})
    return run


def sync(path, *options):
    result = ofenet("sync", path, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def uid(run):
    return run.recorded_status()["uid"]


def logged(history):
    """The rows without wandb's own keys."""
    return [{k: v for k, v in row.items() if not k.startswith("_")} for row in history]


def processes_of(tmp_path):
    """The living processes that this test started, known by its HOME."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid != psutil.Process().pid and process.environ().get("HOME") == str(
                tmp_path / "home"
            ):
                found.append(process)
    return found


def service_of(tmp_path):
    return next((process for process in processes_of(tmp_path) if process.name() == "wandb-core"), None)
