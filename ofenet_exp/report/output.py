"""The report's folder. It replaces an earlier report, and nothing else."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.files import write_atomically

PAGE = "index.html"
SIGNATURE = "ofenet report"
SETTINGS_FILE, REFERENCES_FILE = "settings.tex", "references.csv"
# Beside a report from before these files, a paper's folder may have its own. Ours are told by their start.
OPENINGS = {
    SETTINGS_FILE: f"% Written by {SIGNATURE}.\n",
    REFERENCES_FILE: "method,env,step,mean,std,sem,ci95,",
}


def default_folder(paths: Sequence[Path]) -> Path:
    if len(paths) != 1 or not paths[0].is_dir():
        raise UsageError("Say where to write the report, with --out DIR. Only a single folder has a default.")
    return paths[0] / "report"


def write_files(
    out: Path, files: Mapping[str, bytes], optional: Collection[str], inputs: Sequence[Path]
) -> None:
    """`optional` names the files that only some reports have. Stale ones would mislead, so they go."""
    if blocker := next((path for path in (out, *out.parents) if path.exists() and not path.is_dir()), None):
        raise UsageError(f"{blocker} is a file. Give --out a folder.")
    present = [name for name in OPENINGS if (out / name).is_file()]
    own = [name for name in present if (out / name).read_bytes().startswith(OPENINGS[name].encode())]
    if taken := next((name for name in present if name in files and name not in own), None):
        raise UsageError(
            f"{out / taken} is not from a report, which would overwrite it. Move it, or change --out."
        )
    existing = [out / name for name in dict.fromkeys([*files, *optional, *own]) if (out / name).exists()]
    for path in existing:
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise UsageError(f"The report would overwrite its own input, {path}. Give --out another folder.")
    if existing and not _holds_report(out):
        raise UsageError(
            f"{out} holds {existing[0].name} but no earlier report, and a report would overwrite it. "
            "Give --out another folder, or move the file."
        )
    out.mkdir(parents=True, exist_ok=True)
    for name in sorted(files, key=lambda name: name != PAGE):  # the page marks the folder as a report's
        write_atomically(out / name, files[name], durable=False)
    for path in existing:
        if path.name not in files:
            path.unlink(missing_ok=True)


def _holds_report(out: Path) -> bool:
    if not (out / PAGE).is_file():
        return False
    with (out / PAGE).open("rb") as page:
        return f'name="generator" content="{SIGNATURE}"'.encode() in page.read(1000)
