"""`ofenet doctor`."""

import fake_gpus
import pytest
from fake_gpus import A100, V100, command
from wandb_server import Server

from ofenet_exp.backends.cpu import native
from ofenet_exp.cli import main
from ofenet_exp.commands import doctor


@pytest.fixture
def node(tmp_path, monkeypatch):
    yield from fake_gpus.node(tmp_path, monkeypatch)


@pytest.fixture
def examine(node, monkeypatch, capsys):
    """Without wandb, which takes seconds to import."""
    monkeypatch.setattr(doctor, "_wandb", lambda online: ())
    return lambda: (main(["doctor"]), capsys.readouterr().out)


def test_what_is_merely_absent_is_no_failure(examine, monkeypatch):
    monkeypatch.setattr(native, "build", lambda: native.Build(trouble="Put a working `cc` on the PATH."))
    status, said = examine()
    assert status == 0
    assert all(advice in said for advice in ("local runs use the CPU", "working `cc`", "use a login node"))


@pytest.mark.parametrize(
    ("gpu", "setup", "expected", "words"),
    [
        (A100, {}, 0, "has kernels for the A100"),
        (A100, {"cuda": None}, 0, "cu126"),
        (A100, {"driver": "535.104.05"}, 1, "cu126"),
        (V100, {}, 1, "cu126"),
    ],
)
def test_a_gpu_that_a_cuda_build_cannot_use_is_a_failure(examine, node, gpu, setup, expected, words):
    node.install(gpu, **setup)
    status, said = examine()
    assert status == expected and words in said


def test_the_limits_shown_are_the_clusters_own(examine, node):
    command(node.bin, "sbatch", "")
    status, said = examine()
    assert status == 1 and "Not on the PATH: srun, squeue" in said
    for name in ("srun", "squeue", "scancel"):
        command(node.bin, name, "")
    command(node.bin, "sinfo", "echo 'long|infinite'; echo 'main*|1-00:00:00'")
    command(node.bin, "scontrol", "echo 'MaxArraySize            = 300'")
    status, said = examine()
    assert status == 0 and "300 jobs" in said and "1,440 minutes" in said
    command(node.bin, "scontrol", "echo Unable to contact slurm controller >&2; exit 1")
    status, said = examine()
    assert status == 1 and "Unable to contact" in said and "an array" not in said


@pytest.fixture
def server(node, tmp_path):
    server = Server()
    folders = dict.fromkeys(("HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"), tmp_path)
    node.set(WANDB_BASE_URL=server.url, NETRC=tmp_path / "netrc", WANDB_API_KEY="k" * 40, **folders)
    yield server
    server.close()


def test_wandb_is_not_contacted_unasked(server, capsys):
    assert main(["doctor"]) == 0
    assert "A key is stored" in capsys.readouterr().out
    assert server.requests == []


@pytest.mark.slow
def test_wandb_judges_the_key_when_asked(server, capsys, monkeypatch):
    assert main(["doctor", "--online"]) == 0
    assert "accepts the login" in capsys.readouterr().out and server.requests
    server.refusal = 401
    assert main(["doctor", "--online"]) == 1
    assert "wandb login --relogin" in capsys.readouterr().out
    monkeypatch.delenv("WANDB_API_KEY")
    assert main(["doctor", "--online"]) == 0
    assert "not logged in" in capsys.readouterr().out
