"""A progress bar and a line of text under a button, with the log behind another."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate

from VesselSegLogic.errors import Cancelled, VesselSegError

from .tasks import Task


class Status:
    def __init__(self, label: Any, progressBar: Any = None, logView: Any = None) -> None:
        """Only a status that follows tasks needs the bar and the log."""
        self._bar, self._label, self._logView = progressBar, label, logView
        self.say("")

    def say(self, text: str, *, isProblem: bool = False) -> None:
        if self._bar:
            self._bar.visible = False
        self._label.text = text
        self._label.visible = bool(text)
        self._label.styleSheet = "font-weight: bold" if isProblem else ""

    def showProgress(self, task: Task) -> None:
        stage = translate("VesselSeg", task.stage)
        left = task.secondsLeft
        if left is not None:
            time = (
                _("{count} s").format(count=math.ceil(left))
                if left < 100
                else _("{count} min").format(count=round(left / 60))
            )
            stage = _("{stage}, about {time} left").format(stage=stage, time=time)
        self.say(stage)
        self._bar.value = round(100 * task.share)
        self._bar.visible = True

    def showEnd(self, task: Task) -> bool:
        """Report a task that failed or was cancelled, and return whether it succeeded."""
        if task.log:
            self._logView.plainText = task.log
        if isinstance(task.error, Cancelled):
            self.say(_("Cancelled."))
        elif task.error:
            self.say(str(task.error), isProblem=True)
        return task.error is None

    @contextlib.contextmanager
    def reportingErrors(self) -> Iterator[None]:
        try:
            yield
        except (VesselSegError, OSError) as error:
            self.say(str(error), isProblem=True)
