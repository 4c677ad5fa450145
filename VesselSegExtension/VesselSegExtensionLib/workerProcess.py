"""Slicer's end of the worker process; `VesselSegLogic.worker` is the other."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import VesselSegLogic
from VesselSegLogic import worker
from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import write_json

LOG = "log.txt"


class WorkerProcess:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="vesselseg-"))  # readable by this user alone
        (self.folder / worker.ALIVE).touch()
        self._eventsRead = 0
        python = shutil.which("PythonSlicer") or sys.executable
        paths = (str(Path(VesselSegLogic.__file__).parent.parent), os.environ.get("PYTHONPATH"))
        settings = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONUTF8": "1", "PYTHONSAFEPATH": "1"}
        try:
            with (self.folder / LOG).open("wb") as log:
                self.process = subprocess.Popen(
                    [python, "-u", "-m", worker.__name__, str(self.folder)],
                    env=os.environ | settings,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            shutil.rmtree(self.folder)
            raise VesselSegError(
                f"Slicer's Python at {python} cannot be started ({error.strerror}); "
                "install Slicer in a folder with a short, plain name."
            ) from error

    @property
    def isRunning(self) -> bool:
        return self.process.poll() is None

    def request(self, job: str, options: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        (self.folder / worker.EVENTS).write_bytes(b"")
        self._eventsRead = 0
        worker.put_arrays(self.folder, **arrays)
        write_json(self.folder / worker.REQUEST, {"job": job, "options": options})

    def newEvents(self) -> list[dict[str, Any]]:
        with contextlib.suppress(FileNotFoundError), (self.folder / worker.EVENTS).open("rb") as file:
            file.seek(self._eventsRead)
            lines = [line for line in file if line.endswith(b"\n")]  # the last may be half written
            self._eventsRead += sum(map(len, lines))
            return [json.loads(line) for line in lines]
        return []

    def takeArrays(self) -> dict[str, np.ndarray]:
        return {path.stem: worker.take_array(self.folder, path.stem) for path in list(self.folder.glob("*.npy"))}

    def log(self) -> str:
        path = self.folder / LOG
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def stop(self) -> None:
        """End the process now and remove its folder."""
        # PythonSlicer is only a launcher: the interpreter is its child, and would outlive it.
        if self.isRunning:
            with contextlib.suppress(OSError, ValueError):  # not started yet; it will find its folder gone
                os.kill(int((self.folder / worker.PID).read_text()), signal.SIGTERM)
            self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
