"""Installing: from a wheel and from git, and on later Pythons."""

import re
import subprocess
import sys
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import CHECKOUT, TINY, statuses

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
PINS = re.findall(r"^\w.*", (CHECKOUT / "requirements.txt").read_text(), re.MULTILINE)


def applying(lines, python, machine="x86_64", extras=()):
    """pip would evaluate the markers for the Python that runs it."""
    target = {"python_version": python, "python_full_version": f"{python}.0", "platform_machine": machine}
    return [
        wanted
        for wanted in map(Requirement, lines)
        if not wanted.marker or any(wanted.marker.evaluate(target | {"extra": e}) for e in ("", *extras))
    ]


@pytest.mark.parametrize("lines", [PROJECT["dependencies"], PINS], ids=["pyproject", "requirements"])
def test_bullet_comes_by_default_only_where_it_has_a_wheel(lines):
    def bullet(*where):
        return [wanted.name for wanted in applying(lines, *where) if "bullet" in wanted.name]

    assert bullet("3.11") == [Requirement(line).name for line in PROJECT["optional-dependencies"]["bullet"]]
    assert bullet("3.12") == bullet("3.13") == bullet("3.11", "aarch64") == []


def in_need_of_a_wheel(python):
    """What the package brings, but torch and those whose build suits any Python."""
    waiting, seen, needed = applying(PROJECT["dependencies"], python), set(), set()
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        if name == "torch" or (key := (name, *sorted(wanted.extras))) in seen:
            continue
        seen.add(key)
        try:
            installed = metadata.distribution(name)
        except metadata.PackageNotFoundError:  # only that Python needs it
            needed.add(f"{name}{wanted.specifier}")
            continue
        if not re.search(r"^Tag: (py3-none|\w+-abi3)-", installed.read_text("WHEEL"), re.MULTILINE):
            needed.add(f"{name}=={installed.version}")
        waiting += applying(installed.requires or (), python, extras=wanted.extras)
    return sorted(needed)


@pytest.mark.slow
def test_later_pythons_need_no_compiler(tmp_path):
    def ask_pip(python):
        needed = in_need_of_a_wheel(python)
        assert any(pin.startswith("numpy==") for pin in needed)
        options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}"]
        command = [sys.executable, "-m", "pip", "download", *options, f"--dest={tmp_path / python}", *needed]
        return subprocess.run(command, capture_output=True, text=True)

    with ThreadPoolExecutor() as pool:
        for result in pool.map(ask_pip, ["3.12", "3.13"]):
            assert result.returncode == 0, result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_launches_outside_the_checkout(tmp_path, source):
    """The new environment borrows this one's libraries, but not its editable copy of the package."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    (site,) = (tmp_path / "venv").glob("lib/python*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    pip = [python, "-m", "pip", "--quiet"]
    plain = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *plain, "--wheel-dir", tmp_path, CHECKOUT], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{CHECKOUT.as_uri()}"
    subprocess.run([*pip, "install", *plain, "--ignore-installed", package], check=True)

    work = tmp_path / "my work"
    work.mkdir()
    (work / "mine.py").write_bytes((CHECKOUT / "tests/toy_envs.py").read_bytes())
    sweep = ["launch", "-m", *TINY, "env=gym", "env.id=mine:Drift-v0", "extractor=ofenet,dummy"]
    result = subprocess.run([tmp_path / "venv/bin/ofenet", *sweep], cwd=work, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert (work / "multirun/default/report/index.html").is_file()
    assert [status["state"] for status in statuses(work / "multirun")] == ["finished"] * 2
    # A wheel knows no commit and a git install knows its own, so it was not the checkout that ran.
    commit = statuses(work / "multirun")[0]["commit"]
    assert commit is None if source == "wheel" else len(commit) == 40
