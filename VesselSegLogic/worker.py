"""The child process that does Slicer's heavy work: `python -m VesselSegLogic.worker FOLDER`.

It talks through files in a private folder, which works alike under every launcher and on every system. The parent
puts `request.json` and its arrays there and reads `events.jsonl`. The worker ends when `alive` is deleted.
"""

import json
import os
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .errors import VesselSegError
from .scan import Scan

ALIVE, PID, REQUEST, EVENTS = "alive", "pid", "request.json", "events.jsonl"
POLL_SECONDS = 0.02
ORPHAN_SECONDS = 600  # without work for this long, the parent has crashed or forgotten us

Message = dict[str, Any]
Emit = Callable[..., None]


def take_array(folder: Path, name: str) -> np.ndarray:
    """Read an array and delete its file, so that a scan lies on disk no longer than it must."""
    path = folder / f"{name}.npy"
    array = np.load(path)
    path.unlink()
    return array


def put_arrays(folder: Path, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def _segment(
    folder: Path, emit: Emit, dicom_modality: str | None, region: list[list[int]] | None, **options: Any
) -> Message:
    scan = Scan(take_array(folder, "values"), take_array(folder, "affine"), dicom_modality)
    from .pipeline import segment

    if region:
        options["region"] = tuple(slice(*span) for span in region)
    result = segment(scan, progress=lambda stage, share: emit(stage=stage, share=share), **options)
    put_arrays(folder, mask=result.mask, probability=result.probability)
    return {
        "modality": str(result.modality),
        "rule": asdict(result.rule),
        "provenance": asdict(result.provenance),
        "warnings": result.warnings,
    }


def _batch(_folder: Path, emit: Emit, **options: Any) -> Message:
    from .batch.runner import run_batch

    result = run_batch(
        progress=lambda stage, share: emit(stage=stage, share=share),
        on_record=lambda record: emit(record=asdict(record)),
        **options,
    )
    return asdict(result)


def _read_case(folder: Path, _emit: Emit, source: str, mask: str) -> Message:
    from .reading import read_scan
    from .reading.mask_file import read_mask

    scan, (vessels, provenance) = read_scan(source, subfolders=False), read_mask(Path(mask))
    if not vessels.has_grid_of(scan):
        raise VesselSegError(f"{mask} is not on the grid of its scan; delete it and run the batch again.")
    put_arrays(folder, values=scan.values, affine=scan.affine, mask=vessels.values)
    return asdict(provenance)


def _measure(folder: Path, _emit: Emit, has_region: bool) -> Message:
    from .analysis.measurements import measure

    def take_image(name: str) -> Scan:
        return Scan(take_array(folder, name), take_array(folder, f"{name}_affine"))

    measured = measure(take_image("mask"), take_image("region") if has_region else None)
    curves, sizes = measured.curves()
    put_arrays(folder, curves=curves, sizes=sizes)
    return {"branches": measured.branch_rows, "trees": measured.tree_rows}


def _surface(folder: Path, _emit: Emit) -> Message:
    from .analysis.surface import make_surface

    surface = make_surface(Scan(take_array(folder, "mask"), take_array(folder, "affine")))
    put_arrays(folder, points=surface.points, triangles=surface.triangles)
    return {}


JOBS: dict[str, Callable[..., Message]] = {
    "segment": _segment,
    "batch": _batch,
    "read_case": _read_case,
    "measure": _measure,
    "surface": _surface,
}


def _serve(folder: Path, job: str, options: Message) -> None:
    def emit(**event: Any) -> None:
        with (folder / EVENTS).open("a", encoding="ascii") as file:
            print(json.dumps(event), file=file)

    try:
        emit(result=JOBS[job](folder, emit, **options))
    except Exception as error:  # the parent must hear of every end
        traceback.print_exc()
        emit(error=_sentence(error))


def _sentence(error: Exception) -> str:
    if isinstance(error, ImportError | OSError) and "torch" not in sys.modules and "torch" in traceback.format_exc():
        return (
            f"PyTorch cannot be loaded ({error}); press Segment in the panel to install it, or reinstall it with pip."
        )
    if isinstance(error, VesselSegError | OSError):
        return str(error)
    return f"VesselSeg failed unexpectedly ({error!r}); please report it with the log."


def _leave(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _watch(folder: Path) -> None:
    while (folder / ALIVE).exists():
        time.sleep(5 * POLL_SECONDS)
    _leave(folder)


def main(folder: Path) -> None:
    (folder / PID).write_text(str(os.getpid()))
    threading.Thread(target=_watch, args=(folder,), daemon=True).start()
    last_work = time.monotonic()
    while time.monotonic() - last_work < ORPHAN_SECONDS:
        if (folder / REQUEST).exists():
            request = json.loads((folder / REQUEST).read_bytes())
            (folder / REQUEST).unlink()
            _serve(folder, **request)
            last_work = time.monotonic()
        time.sleep(POLL_SECONDS)
    _leave(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
