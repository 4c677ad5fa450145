#!/usr/bin/env python3
"""Set up a checkout and run something in it. Needs only Python 3.11 or later.

python run.py demo          or any other `vesselseg` command
python run.py test          the test suite; further arguments go to pytest
python run.py lint          ruff and mypy
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent
ENVIRONMENT = CHECKOUT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TESTED_TORCH = "torch==2.13.0"
TORCH_INDEX = "https://download.pytorch.org/whl/"


def install_torch(pip: list[str]) -> None:
    """With an NVIDIA driver, get a CUDA build. Without one, get the far smaller CPU build."""
    if shutil.which("nvidia-smi") and not os.environ.get("CI"):
        # PyPI's build uses CUDA on Linux, but not on Windows.
        subprocess.run(
            [*pip, "torch", *(["--index-url", f"{TORCH_INDEX}cu128"] if os.name == "nt" else [])], check=True
        )
    else:
        # On Linux the CPU build is not on PyPI. Sources that were set up for pip are respected.
        settings = subprocess.run([PYTHON, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout
        is_plain_linux = sys.platform == "linux" and "find-links" not in settings and "index-url" not in settings
        index = ["--index-url", f"{TORCH_INDEX}cpu"] if is_plain_linux else []
        subprocess.run(
            [*pip, TESTED_TORCH, *index], check=False
        )  # where there is no such build, the next step picks one


def set_up(extras: str) -> None:
    stamp = ENVIRONMENT / f"installed{extras}"
    wanted = hashlib.sha256((CHECKOUT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet"]
    if not any(ENVIRONMENT.glob("installed*")):
        venv.create(ENVIRONMENT, with_pip=True)
        install_torch(pip)
    subprocess.run([*pip, "--editable", f".{extras}"], cwd=CHECKOUT, check=True)
    stamp.write_text(wanted)


def main(task: str = "--help", *arguments: str) -> int:
    if task in ("-h", "--help"):
        print(__doc__)
        return 0
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before anything is installed
        sys.exit("VesselSeg needs Python 3.11 or later.")
    checks = {"test": [["pytest", *arguments]], "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]}
    try:
        set_up("[test]" if task in checks else "")
    except subprocess.CalledProcessError:
        sys.exit("The set-up failed; pip's message above says why.")
    if task not in checks:
        return subprocess.call([PYTHON, "-m", "VesselSegLogic", task, *arguments])
    return max(subprocess.call([PYTHON, "-m", *command], cwd=CHECKOUT) for command in checks[task])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
