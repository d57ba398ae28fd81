"""A local launch keeps to its share of the machine, and knows which GPUs torch can use."""

import os
from types import SimpleNamespace

import fake_gpus
import psutil
import pytest
import torch
from fake_gpus import A100, B200, L40, V100
from support import TINY, plan

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.launchers import cgroups, worker
from ofenet_exp.launchers.gpu_support import diagnose
from ofenet_exp.launchers.local import LocalLauncher
from ofenet_exp.launchers.machine import Machine

GIB = 2**30
CU126 = "pip install torch==2.13.0+cu126 --index-url"
AUTO = [word for word in TINY if word != "device=cpu"]


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=512 * GIB))
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    yield from fake_gpus.node(tmp_path, monkeypatch)


V2 = ["/ {}/c\\040g rw shared:9 - cgroup2 cgroup2 rw"]
V1 = [
    "/ {}/cpuset rw - cgroup cgroup rw,cpuset",
    "/ {}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
    "/ {}/memory rw - cgroup cgroup rw,memory",
    "/ {}/unified rw - cgroup2 cgroup2 rw",
]
TREES = {
    "v2, limited above the process": (
        "0::/slurm/job_7/step_0",
        V2,
        {
            "c g/slurm/job_7/step_0/memory.max": "max",
            "c g/slurm/job_7/step_0/cpu.max": "max 100000",
            "c g/slurm/job_7/memory.max": 8 * GIB,
            "c g/slurm/job_7/cpu.max": "450000 100000",
            "c g/slurm/memory.max": 100 * GIB,
            "c g/slurm/job_8/memory.max": GIB,
        },
        (4, 8),
    ),
    "v2, a container": ("0::/", V2, {"c g/memory.high": 2 * GIB, "c g/cpu.max": "50000 100000"}, (1, 2)),
    "v2, outside the mounted branch": ("0::/../other", V2, {"c g/memory.max": GIB}, (64, 512)),
    "v1, limited above the process": (
        "5:cpuset:/\n4:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/",
        V1,
        {
            "memory/job/step/memory.limit_in_bytes": 9223372036854771712,
            "memory/job/memory.limit_in_bytes": 3 * GIB,
            "cpu/job/step/cpu.cfs_quota_us": -1,
            "cpu/job/step/cpu.cfs_period_us": 100000,
            "cpu/job/cpu.cfs_quota_us": 300000,
            "cpu/job/cpu.cfs_period_us": 50000,
        },
        (6, 3),
    ),
    "v1, a container under a limit that it cannot see": (
        "4:memory:/pod/a:b",
        ["/pod/a:b {}/memory ro - cgroup cgroup rw,memory"],
        {"memory/memory.stat": f"cache 0\nhierarchical_memory_limit {5 * GIB}"},
        (64, 5),
    ),
}


@pytest.mark.parametrize("tree", TREES)
def test_the_tightest_limit_of_the_own_cgroup_and_its_ancestors_holds(tmp_path, tree):
    groups, mounts, files, (cores, gib) = TREES[tree]
    mountinfo = "\n".join(f"37 36 0:33 {line.format(tmp_path)}" for line in mounts)
    for name, text in {"cgroup": groups, "mountinfo": mountinfo, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert Machine.here() == Machine(cores, gib * GIB, ())


@pytest.mark.parametrize(
    ("variables", "cores", "gib"),
    [
        ({"CPUS_ON_NODE": 4, "JOB_CPUS_PER_NODE": 8, "MEM_PER_NODE": 2048}, 4, 2),
        ({"CPUS_ON_NODE": 4, "MEM_PER_CPU": 2048}, 4, 8),
        ({"JOB_CPUS_PER_NODE": "6(x2),3", "MEM_PER_NODE": 0}, 6, 512),
        ({"CPUS_ON_NODE": 128, "JOB_GPUS": "0,1", "MEM_PER_GPU": 3072}, 64, 6),
    ],
)
def test_a_job_keeps_to_its_cores_and_memory_without_a_cgroup(node, variables, cores, gib):
    node.job(**variables)
    assert Machine.here() == Machine(cores, gib * GIB, ())


@pytest.mark.parametrize(
    ("present", "visible", "variables", "own"),
    [
        (4, None, {}, ""),
        (4, "3", {}, ""),  # from the user's profile
        (4, "1,3", {"JOB_GPUS": "1,3"}, "13"),
        (4, None, {"JOB_GPUS": "1,3"}, "13"),
        (4, "0,1,2,3", {"JOB_GPUS": "1,3", "STEP_GPUS": "3"}, "3"),
        (2, "0,1", {"STEP_GPUS": "2,3"}, "01"),  # a cgroup hides the others
        (1, None, {"GPUS_ON_NODE": 1}, "0"),
    ],
)
def test_a_job_keeps_to_its_gpus(node, present, visible, variables, own):
    node.install(*[A100] * present)
    node.set(**{"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    node.job(**variables)
    assert Machine.here().gpus == tuple(own)


def test_a_job_without_a_gpu_is_told_so(node, tmp_path):
    node.install(V100)
    node.job(CPUS_ON_NODE=2)
    assert "--gres=gpu:1" in LocalLauncher.check_device("cuda")
    assert "train on the CPU: SLURM has given this process no GPU" in plan(tmp_path, *AUTO).notes[0]


@pytest.mark.parametrize(
    ("archs", "capability", "runs"),
    [
        ("sm_80", (8, 9), True),
        ("sm_86", (8, 0), False),
        ("sm_86", (9, 0), False),
        ("sm_86 compute_86", (12, 0), True),
        ("compute_120", (7, 0), False),
        ("sm_90a compute_90a", (10, 0), False),
        ("sm_90a", (9, 0), True),
        ("sm_100f", (10, 3), True),
        ("compute_100f", (12, 0), False),
    ],
)
def test_machine_code_runs_within_its_generation_and_ptx_on_later_ones(node, archs, capability, runs):
    node.install(("GPU", capability), archs=archs)
    assert (diagnose() == []) is runs


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("gpu", "cuda", "driver", "kind", "said", "unsaid"),
    [
        (V100, "13.0", "580.65.06", "no kernels", ["Tesla V100", "capability 7.0", CU126], "updated"),
        (A100, "13.0", "535.104.05", "driver", ["needs driver 580", "535.104.05", CU126], "updated"),
        (A100, "13.0", "470.256.02", "driver", ["updated to 525", CU126], "cu130 wheel"),
        (A100, "12.6", "470.256.02", "driver", ["updated to 525"], "pip"),
        (B200, "13.0", "570.86.15", "driver", ["updated to 580"], "pip"),
        (B200, "12.6", "580.65.06", "no kernels", ["torch==2.13.0+cu130"], "cu126 wheel"),
        (("K80", (3, 7)), "12.6", "580.65.06", "no kernels", ["Build torch"], "pip"),
        (L40, None, "535.104.05", "cpu build", ["without CUDA", CU126], "updated"),
    ],
)
def test_the_remedy_suits_the_gpu_and_the_driver(node, gpu, cuda, driver, kind, said, unsaid):
    node.install(gpu, cuda=cuda, driver=driver)
    (trouble,) = diagnose()
    assert trouble.kind == kind
    assert [part for part in said if part not in trouble.text] == []
    assert unsaid not in trouble.text


def test_a_gpu_that_is_absent_hidden_or_usable_is_no_trouble(node):
    assert diagnose() == []
    node.install(V100, cuda="12.6", driver="525.60.13")
    assert diagnose() == []
    node.install(A100, driver="535.104.05")
    for hidden in ("", "-1", "NoDevFiles"):
        node.set(CUDA_VISIBLE_DEVICES=hidden)
        assert diagnose() == []


@pytest.mark.parametrize(
    ("script", "remedies"),
    [
        ("echo No devices were found; exit 6", []),
        (
            "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18",
            ["Restart the machine"],
        ),
    ],
)
def test_nvidia_smi_may_fail(node, script, remedies):
    node.smi(script)
    assert [trouble.text.rpartition(". ")[2] for trouble in diagnose()] == remedies


def test_cuda_may_fail_only_as_it_starts(node, monkeypatch):
    def fail(index):
        raise RuntimeError("CUDA unknown error")

    node.install(A100)
    monkeypatch.setattr(torch.cuda, "get_device_capability", fail)
    assert "(CUDA unknown error)" in diagnose()[0].text


def test_a_launch_refuses_only_the_gpu_without_kernels(node, tmp_path):
    node.install(A100, V100)
    assert LocalLauncher.check_device("cuda:0") is LocalLauncher.check_device("cpu") is None
    assert CU126 in LocalLauncher.check_device("cuda:1") == LocalLauncher.check_device("cuda")
    with pytest.raises(UsageError, match=r"device=auto: .*V100.*cu126.*leave GPU 1 out"):
        plan(tmp_path, *AUTO)
    node.job(JOB_GPUS="0")
    assert plan(tmp_path, *AUTO).notes == []


def test_a_launch_says_that_an_old_driver_leaves_it_the_cpu(node, tmp_path):
    node.install(A100, driver="535.104.05")
    assert CU126 in LocalLauncher.check_device("cuda")
    (note,) = plan(tmp_path, *AUTO).notes
    assert note.startswith("The runs train on the CPU") and CU126 in note
    assert plan(tmp_path, *TINY).notes == []


def test_a_worker_fails_or_notes_with_the_remedy(node):
    notes = []
    run = SimpleNamespace(note=notes.append)
    node.install(V100, A100)
    for device in ("cpu", "cuda:1"):
        worker._check_gpu(run, device, True)
    for device in ("auto", "cuda"):
        with pytest.raises(UsageError, match=r"no kernels.*cu126"):
            worker._check_gpu(run, device, True)
    node.install(A100, driver="535.104.05")
    with pytest.raises(UsageError, match=r"sees no GPU.*cu126"):
        worker._check_gpu(run, "cuda", True)
    worker._check_gpu(run, "auto", True)
    (note,) = notes
    assert "trained on the CPU" in note and CU126 in note
