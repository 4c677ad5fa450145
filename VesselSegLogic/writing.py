"""Images to files."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from .errors import VesselSegError
from .files import replacing
from .reading.image_file import verify_whole
from .scan import Scan

# Single-file formats only: a header and its data file cannot be put in place in one step.
ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse, before the long work, a path that cannot take an image or that would replace an input."""
    if not path.name.endswith(ENDINGS) or path.is_dir():
        raise VesselSegError(f"Cannot write an image to {path}; give a file that ends in {', '.join(ENDINGS)}.")
    if any(path.resolve() == source.resolve() or _is_same_file(path, source) for source in inputs):
        raise VesselSegError(f"The output {path} is also an input; choose another name.")
    check_folder(path.parent)


def check_folder(folder: Path) -> None:
    """Make the folder, and see that it takes files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise VesselSegError(f"Cannot write in {folder} ({error.strerror}); choose another folder.") from error


def _is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def write_image(scan: Scan, path: Path) -> None:
    """Write the values with their geometry and no other metadata. The file appears whole or not at all."""
    check_output(path)
    image = sitk.GetImageFromArray(scan.values)
    spacing = scan.spacing[::-1]
    image.SetSpacing(spacing.tolist())
    image.SetDirection(np.ravel(scan.affine[:3, :3] / spacing).tolist())
    image.SetOrigin(scan.affine[:3, 3].tolist())
    try:
        with replacing(path) as draft:
            sitk.WriteImage(image, draft, useCompression=True)
            del image
            verify_whole(draft)  # ITK reports no error when the disk fills up
    except (RuntimeError, OSError, EOFError) as error:
        raise VesselSegError(f"Could not write {path}; check that the disk has room.") from error
