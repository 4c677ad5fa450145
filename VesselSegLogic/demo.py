"""A shipped simulated scan, end to end."""

import time
from pathlib import Path

from .metrics import dice
from .picture import write_picture
from .pipeline import segment
from .reading import read_scan
from .samples import sample_paths


def run_demo(modality: str, folder: Path) -> str:
    """Leave a mask and a picture in the folder, and return what to tell the user."""
    scan, truth = map(read_scan, sample_paths(modality))
    mask_path, picture_path = folder / f"{modality}-vessels.nii.gz", folder / f"{modality}.png"
    started = time.perf_counter()
    result = segment(scan)
    seconds = time.perf_counter() - started
    result.save(mask_path)
    write_picture(scan, result.mask, picture_path)
    return (
        f"Simulated {result.modality}: Dice {dice(result.mask, truth.values):.3f} against the known truth, "
        f"in {seconds:.1f} s.\n  mask     {mask_path}\n  picture  {picture_path}"
    )
