import gc
import hashlib
import os
import pickle
import signal
import sys

import absl.logging
import pytest
from hypothesis import HealthCheck, settings

from ofenet_exp.runs import user_modules

# No test, and no process that a test starts, may reach the real wandb service.
os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false", WANDB_BASE_URL="http://127.0.0.1:9")
os.environ.pop("WANDB_API_KEY", None)
# Tests that set their own HOME still share one build of the kernels.
os.environ.setdefault("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
for library in ("OMP", "MKL", "OPENBLAS"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
# A shell's `&` ignores SIGINT, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# dm_control's logger closes whatever stream it found at first, which would be pytest's.
absl.logging.get_absl_handler().python_handler.stream = sys.__stderr__

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or every full collection passes over all that the tests have imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")


@pytest.fixture(autouse=True)
def forget_the_modules_of_other_tests():
    user_modules.imported.clear()
    user_modules.launched.clear()


@pytest.fixture(autouse=True, scope="session")
def build_kernels_first():
    """A process tries once, and some tests take the compiler off the PATH."""
    from ofenet_exp.backends.cpu import native

    native.build()


@pytest.fixture(autouse=True, scope="session")
def compose_the_same_files_once(tmp_path_factory):
    """Hydra takes longer to compose a run than a tiny run takes to train. Workers and forks share this."""
    from ofenet_exp.config.compose import Composer
    from ofenet_exp.config.source import CONFIG_PATH
    from ofenet_exp.runs.files import write_atomically

    base, prepare = tmp_path_factory.getbasetemp(), Composer.__init__
    store = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "composed"
    store.mkdir(exist_ok=True)

    def files_in(folder):
        paths = sorted(path for path in folder.rglob("*.yaml") if path.is_file())
        return [(path.relative_to(folder), path.read_bytes()) for path in paths]

    def prepare_and_read(self, source):
        self.files = source.name, [folder == CONFIG_PATH or files_in(folder) for folder in source.folders]
        prepare(self, source)

    def once(method):
        def stored(self, selections):
            path = (
                store / hashlib.sha256(repr((method.__name__, self.files, selections)).encode()).hexdigest()
            )
            if not path.exists():
                write_atomically(path, pickle.dumps(method(self, selections)), durable=False)
            return pickle.loads(path.read_bytes())

        return stored

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Composer, "__init__", prepare_and_read)
        for name in ("_load_from_files", "_chosen_groups"):
            patch.setattr(Composer, name, once(getattr(Composer, name)))
        yield


@pytest.fixture
def levels(tmp_path):
    from levels import Project

    return Project(tmp_path / "levels")
