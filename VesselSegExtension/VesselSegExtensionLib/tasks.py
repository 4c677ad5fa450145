"""Jobs in a worker process, followed from Slicer's event loop. One finished worker is kept warm for a while."""

import atexit
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import qt
import slicer

from VesselSegLogic.errors import Cancelled, VesselSegError

from .workerProcess import WorkerProcess

POLL_MILLISECONDS = 30
IDLE_MILLISECONDS = 5 * 60 * 1000

Finish = Callable[[dict[str, Any], dict[str, np.ndarray]], Any]


class Task:
    """A job that has been started.

    Attributes:
        stage: what is being done now.
        share: how much is done, from 0 to 1.
        isDone: whether it has ended, in any way.
        result: what it gave, if it succeeded.
        error: a `VesselSegError` if it failed, or `Cancelled`.
        log: the worker's output, once it has ended.
    """

    def __init__(
        self,
        job: str,
        options: dict[str, Any],
        finish: Finish,
        *,
        arrays: dict[str, np.ndarray] | None = None,
        nodes: Sequence[Any] = (),
        onEvent: Callable[[dict[str, Any]], None] | None = None,
        onStopped: Callable[[], None] | None = None,
        onProgress: Callable[["Task"], None] | None = None,
        onFinished: Callable[["Task"], None] | None = None,
    ) -> None:
        """`finish` makes the result from the worker's answer. The job is cancelled if one of `nodes` is removed."""
        self.stage, self.share, self.isDone, self.log = "Starting", 0.0, False, ""
        self.result: Any = None
        self.error: Exception | None = None
        self._finish, self._nodes, self._onEvent, self._onStopped = finish, nodes, onEvent, onStopped
        self._onProgress, self._onFinished = onProgress, onFinished
        self._firstProgress: tuple[float, float] | None = None
        self._worker = _pool.take()
        try:
            self._worker.request(job, options, arrays or {})
        except OSError as error:
            self._worker.stop()
            raise VesselSegError(f"Cannot write in {self._worker.folder.parent}; free some room there.") from error
        _pool.follow(self)
        events = (slicer.mrmlScene.NodeRemovedEvent, slicer.mrmlScene.EndCloseEvent)
        self._observers = [slicer.mrmlScene.AddObserver(event, self._checkNodes) for event in events]

    @property
    def secondsLeft(self) -> float | None:
        if not self._firstProgress or self.share <= self._firstProgress[1]:
            return None
        started, startShare = self._firstProgress
        return (time.monotonic() - started) * (1 - self.share) / (self.share - startShare)

    def wait(self) -> Any:
        """Block until the end; return the result or raise the error."""
        try:
            while not self.isDone:
                time.sleep(POLL_MILLISECONDS / 3000)
                self._poll()
        finally:
            self.cancel()
        if self.error:
            raise self.error
        return self.result

    def cancel(self) -> None:
        if not self.isDone:
            self._abort(Cancelled())

    def _checkNodes(self, _scene: Any, _event: str) -> None:
        if any(node.GetScene() is None for node in self._nodes):
            self.cancel()

    def _poll(self) -> None:
        wasRunning = self._worker.isRunning  # asked first, so that its last words are not missed
        for event in self._worker.newEvents():
            if self.isDone:
                return
            if "stage" in event:
                self._showProgress(event["stage"], event["share"])
            elif "result" in event or "error" in event:
                self._conclude(event)
            elif self._onEvent:
                self._onEvent(event)
        if not wasRunning and not self.isDone:
            self._abort(
                VesselSegError(
                    "The worker process ended without an answer, most likely because memory ran out; "
                    "close other programs or choose a region, and see the log."
                )
            )

    def _showProgress(self, stage: str, share: float) -> None:
        self.stage, self.share = stage, share
        if share and not self._firstProgress:
            self._firstProgress = time.monotonic(), share
        if self._onProgress:
            self._onProgress(self)

    def _abort(self, error: Exception) -> None:
        self._detach()
        self._worker.stop()
        if self._onStopped:
            self._onStopped()
        self._end(error)

    def _conclude(self, event: dict[str, Any]) -> None:
        self._detach()
        arrays = self._worker.takeArrays()
        if "error" in event:
            self._worker.stop()  # the next one starts clean, and sees what has been installed since
            self._end(VesselSegError(event["error"]))
            return
        _pool.giveBack(self._worker)
        try:
            self.result = self._finish(event["result"], arrays)
        except Exception as error:  # whoever waits must be told
            logging.exception("VesselSeg could not put its result into the scene")
            self._end(error)
        else:
            self._end(None)

    def _detach(self) -> None:
        self.isDone, self.log = True, self._worker.log()
        for observer in self._observers:
            slicer.mrmlScene.RemoveObserver(observer)
        _pool.tasks.discard(self)

    def _end(self, error: Exception | None) -> None:
        self.error = error
        if self._onFinished:
            self._onFinished(self)


class _Pool:
    """The running tasks, and the idle worker."""

    def __init__(self) -> None:
        self.tasks: set[Task] = set()
        self.idle: WorkerProcess | None = None
        self._pollTimer: Any = None
        self._idleTimer: Any = None

    def take(self) -> WorkerProcess:
        if not self._idleTimer:
            self._pollTimer, self._idleTimer = qt.QTimer(), qt.QTimer()
            self._pollTimer.connect("timeout()", self._pollAll)
            self._idleTimer.setSingleShot(True)
            self._idleTimer.connect("timeout()", self.stopIdle)
            slicer.app.connect("aboutToQuit()", stopAll)
            atexit.register(self._stopProcesses)
        if self.idle and not self.idle.isRunning:
            self.stopIdle()
        worker, self.idle = self.idle or WorkerProcess(), None
        return worker

    def follow(self, task: Task) -> None:
        self.tasks.add(task)
        self._pollTimer.start(POLL_MILLISECONDS)

    def _pollAll(self) -> None:
        for task in list(self.tasks):
            if not task.isDone:  # an earlier one's callback may have cancelled it
                task._poll()
        if not self.tasks:
            self._pollTimer.stop()

    def giveBack(self, worker: WorkerProcess) -> None:
        self.stopIdle()
        self.idle = worker
        self._idleTimer.start(IDLE_MILLISECONDS)

    def stopIdle(self) -> None:
        if self.idle:
            self.idle.stop()
        self.idle = None

    def _stopProcesses(self) -> None:
        """At the interpreter's exit Qt and the scene may be gone, so touch neither."""
        for task in self.tasks:
            task._worker.stop()
        self.stopIdle()


_pool = _Pool()


def stopAll() -> None:
    """Cancel every task and end every worker."""
    for task in list(_pool.tasks):
        task.cancel()
    _pool.stopIdle()
