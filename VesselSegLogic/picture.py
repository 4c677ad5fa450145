"""Pictures of a result. They need no display."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from .files import replacing
from .grid import Orientation
from .scan import Scan

VIEW_PIXELS = 480
VESSEL_COLOUR = np.array([255, 70, 50])


def write_picture(scan: Scan, mask: np.ndarray, path: Path) -> None:
    """Write a PNG of the axial, coronal and sagittal MIPs: above as they are, below with the mask over them."""
    orientation = Orientation.of(scan)
    values, mask = orientation.view(scan.values), orientation.view(mask)
    spacing = scan.spacing[list(orientation.order)]
    zoom = spacing * VIEW_PIXELS / max(spacing * values.shape)
    columns = []
    for axis in range(3):
        mip, depth = (
            _square(ndimage.zoom(view, np.delete(zoom, axis), order=1)[:: -1 if axis else 1])  # superior is up
            for view in (_windowed(values.max(axis)), np.minimum(mask.sum(axis, np.float32) * spacing[axis], 3) / 3)
        )
        grey = np.repeat(255 * mip, 3, axis=-1)
        opacity = np.clip(6 * depth, 0, 1) * (0.55 + 0.45 * depth)
        columns.append(np.vstack([grey, 0.6 * grey * (1 - opacity) + VESSEL_COLOUR * opacity]))
    with replacing(path) as draft:
        sitk.WriteImage(sitk.GetImageFromArray(np.hstack(columns).astype(np.uint8), isVector=True), draft)


def _windowed(mip: np.ndarray) -> np.ndarray:
    low, high = np.percentile(mip, [1, 99.8])
    return np.clip((mip - low) / ((high - low) or 1), 0, 1)


def _square(view: np.ndarray) -> np.ndarray:
    spare = VIEW_PIXELS - np.array(view.shape)
    return np.pad(view, np.column_stack([spare // 2, spare - spare // 2]))[..., None]
