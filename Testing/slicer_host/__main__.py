import runpy
import sys
import time

from . import start


def main():
    if len(sys.argv) < 2:
        return "Usage: python -m Testing.slicer_host SCRIPT.py [ARGUMENT ...]"
    start()
    import qt
    import slicer

    from . import application, pythonqt

    sys.argv = sys.argv[1:]
    state = application.instance()
    try:
        runpy.run_path(sys.argv[0], {"slicer": slicer, "qt": qt}, "__main__")
        # Slicer would run on for ever. The host runs on while something is still being polled or is due.
        while state.exit_status is None and pythonqt.has_pending_work():
            slicer.app.processEvents()
            time.sleep(0.002)
    finally:
        state.aboutToQuit.emit()
    return state.exit_status or int(bool(pythonqt.slot_errors))


sys.exit(main())
