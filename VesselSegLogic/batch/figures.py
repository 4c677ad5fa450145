"""A case's picture and figures, made from its mask as it is now, edited or not."""

from pathlib import Path
from typing import Any

from ..errors import VesselSegError
from ..files import file_hash
from ..picture import write_picture
from ..reading.mask_file import read_mask
from ..scan import Scan
from .records import PICTURE, current_mask, save_figures


def describe_case(folder: Path, scan: Scan, measure: bool) -> None:
    path = current_mask(folder)
    mask_hash, (mask, provenance) = file_hash(path), read_mask(path)
    if not mask.has_grid_of(scan):
        raise VesselSegError(
            f"{path} is not on the grid of its scan; resample it, or delete it and run the batch again."
        )
    write_picture(scan, mask.values, folder / PICTURE)
    figures: dict[str, Any] = {"volume_ml": round(mask.nonzero_ml, 3)}
    if measure:
        from ..analysis.results import write_measurements  # VTK takes a while to import

        figures = write_measurements(mask, provenance, folder).tree_rows[0]
    save_figures(folder, mask_hash, figures)
