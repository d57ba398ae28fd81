"""The batch script of a job array, and handing it to `sbatch`."""

import contextlib
import functools
import getpass
import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any, BinaryIO

import submitit

from ofenet_exp.launchers.slurm import scheduler
from ofenet_exp.launchers.slurm.job import EXIT_REQUEUE
from ofenet_exp.launchers.slurm.settings import Settings
from ofenet_exp.launchers.slurm.submissions import Submission
from ofenet_exp.runs import provenance

_SBATCH_SECONDS = 120.0
_STOCK_ARRAY_LIMIT = 1001
_VARIABLE_OF = {"time": "SBATCH_TIMELIMIT", "mem": "SBATCH_MEM_PER_NODE", "array": "SBATCH_ARRAY_INX"}
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_ACCOUNT")
_RUINOUS_VARIABLES = ("SBATCH_WAIT", "SBATCH_NO_REQUEUE", "SBATCH_ERROR", "SBATCH_SIGNAL")


def target_cluster() -> str | None:
    """Where sbatch sends jobs, if the user's profile names a cluster. The other commands do not follow."""
    return os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")


def _one_target() -> list[str]:
    return scheduler.on((target_cluster() or "").partition(",")[0])


def array_limit() -> int:
    """The most tasks that this cluster takes in one array."""
    with contextlib.suppress(scheduler.SlurmError):
        config = scheduler.call("scontrol", *_one_target(), "show", "config")
        limits = map(int, re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config))
        return max(1, min(limits, default=_STOCK_ARRAY_LIMIT))
    return _STOCK_ARRAY_LIMIT


def longest_minutes(partitions: str | None) -> int | None:
    """The time limit of these partitions, or of the default one, if it is known."""
    try:
        listing = scheduler.call("sinfo", "--noheader", "--all", "--format=%P|%l", *_one_target())
    except scheduler.SlurmError:
        return None
    limits = [
        scheduler.seconds(limit)
        for name, _, limit in (line.strip().partition("|") for line in listing.splitlines())
        if (name.rstrip("*") in str(partitions).split(",") if partitions else name.endswith("*"))
    ]
    return max(limit // 60 for limit in limits if limit) if limits and all(limits) else None


def submit_limit() -> int | None:
    """The fewest jobs that this user's associations or default QOS let one submit. None if they set none."""
    with contextlib.suppress(scheduler.SlurmError):
        show = functools.partial(scheduler.call, "sacctmgr", "--noheader", "--parsable2", "show")
        cluster, user = target_cluster() or scheduler.local_cluster(), getpass.getuser()
        own = show("assoc", f"user={user}", f"cluster={cluster}", "format=MaxSubmit,DefaultQOS").splitlines()
        names = {line.partition("|")[2] or "normal" for line in own} or {"normal"}
        by_qos = show("qos", ",".join(sorted(names)), "format=MaxSubmitPU").split()
        limits = [text for text in (*(line.partition("|")[0] for line in own), *by_qos) if text.isdigit()]
        return min(map(int, limits), default=None)
    return None


class JobArray(submitit.SlurmExecutor):
    """submitit writes the script, but its pickled calls are not used.

    It moves the pickles into place after `sbatch`, so a killed submitter would leave jobs that wait for
    their turn and then fail, and its signal handler exits at an arbitrary line.
    """

    def __init__(
        self, submission: Submission, tasks: int, settings: Settings, options: dict[str, Any]
    ) -> None:
        super().__init__(submission.path, python=settings.python)
        self._submission, self._settings = submission, settings
        self._options = {
            **options,
            "time": settings.timeout_min,
            "array": f"0-{tasks - 1}%{min(tasks, settings.array_parallelism)}",
            "requeue": True,
        }
        setup = [settings.setup] if isinstance(settings.setup, str) else settings.setup
        self.update_parameters(
            job_name=submission.name,
            ntasks_per_node=1,
            signal_delay_s=settings.signal_delay_s,
            wckey=None,
            stderr_to_stdout=True,
            setup=setup,
            use_srun=False,  # its srun line would put the sweep's path in a file name pattern
            additional_parameters={
                "output": "%A_%a.log",  # a path is safe only on the command line, which overrides this
                **{key.replace("-", "_"): _escaped(value) for key, value in self._options.items()},
            },
        )

    def script(self) -> str:
        srun = shlex.join(["srun", "--unbuffered", *(self._settings.srun_args or ())])
        # The time warning must not kill Python before it has a handler.
        shielded = """sh -c 'trap "" USR2; exec "$@"' sh"""
        job = f"{self.python} -P -u -m ofenet_exp.sweep.job {shlex.quote(str(self._submission.path))}"
        lines = [
            "# Since SLURM 22.05, srun does not inherit --cpus-per-task.",
            '[ -z "${SLURM_CPUS_PER_TASK-}" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK',
            "export SLURM_EXPORT_ENV=ALL",
            "# Python may be in a container, without SLURM's commands or variables, so the script asks.",
            'unset SLURM_CLUSTERS "${!SQUEUE_@}"',
            "task=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID status=0",
            'ask() { squeue --noheader --all --jobs="$task" --format="$1"; }',
            f'{srun} {shielded} {job} "$task" "$(ask %L)" "$(date +%s)" || status=$?',
            f'[ "$status" = {EXIT_REQUEUE} ] || exit "$status"',
            "for pause in 0 2 4; do",
            '    sleep "$pause"',
            "    state=$(ask %T) || continue",
            "    # Otherwise SLURM has requeued it already, or it was cancelled and must not come back.",
            '    [ "$state" = RUNNING ] || exit 0',
            '    echo Requeueing. && scontrol requeue "$task" && exit 0',
            "done",
            "echo Could not requeue. Launch the sweep again to continue.",
            "exit 1",
        ]
        return self._make_submission_file_text("\n".join(lines), self._submission.name)

    def _environment(self) -> dict[str, str]:
        """Without the variables that would override the script, or that describe the user's own job."""
        overriding = {
            _VARIABLE_OF.get(key, f"SBATCH_{key.upper().replace('-', '_')}") for key in self._options
        }
        dropped = {*overriding, *_RUINOUS_VARIABLES}
        if "SLURM_JOB_ID" in os.environ:
            dropped |= {name for name in os.environ if name.startswith(("SLURM_", "SLURMD_", "SRUN_"))}
            dropped -= set(_SITE_VARIABLES)
        return {**{k: v for k, v in os.environ.items() if k not in dropped}, **provenance.import_path()}

    def _sbatch(self, *arguments: str, **options: Any) -> str:
        log = str(self._submission.log_path("JOB"))
        if self._submission.shares_one_log:
            pattern = _escaped(log)
        else:
            pattern = log.replace("%", "%%").removesuffix("JOB.log") + "%A_%a.log"
        command = ["sbatch", f"--job-name={self._submission.name}", f"--output={pattern}", *arguments]
        return scheduler.call(*command, env=self._environment(), timeout=_SBATCH_SECONDS, **options)

    def try_out(self) -> None:
        """Raises SlurmError if the cluster would refuse the array. Nothing is queued or written."""
        self._sbatch("--test-only", input=self.script())

    def queue(self, held: Sequence[BinaryIO]) -> tuple[str, str | None]:
        """The array's id, and any other cluster that took it. `sbatch` shares the `held` locks, in case it
        outlives this process.
        """
        path = self._submission.path / "job.sh"
        path.write_text(self.script(), encoding=sys.getfilesystemencoding(), errors="surrogateescape")
        output = self._sbatch(str(path), pass_fds=[lock.fileno() for lock in held])
        match = re.search(r"batch job (\d+)(?: on cluster (\S+))?", output)
        if not (match := match or re.search(r"^(\d+)(?:;(\S+))?$", output, re.MULTILINE)):
            raise scheduler.SlurmError(f"sbatch gave no job id, but said {output.strip()!r}")
        return match[1], match[2]


def _escaped(value: Any) -> Any:
    """sbatch takes a backslash as an escape, even between quotes."""
    return value.replace("\\", "\\\\") if isinstance(value, str) else value
