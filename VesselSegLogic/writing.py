"""Images to files."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from .errors import VesselSegError
from .files import replacing
from .masks import COLOUR, SEGMENT_ID, SEGMENT_NAME, TERMINOLOGY, Provenance
from .reading.image_file import NOTE_KEY, verify_whole
from .scan import Scan

# Single-file formats only: a header and its data file cannot be put in place in one step.
ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")


def check_output(path: Path, *inputs: Path, endings: tuple[str, ...] = ENDINGS) -> None:
    """Refuse, before the long work, a path that cannot take an image or that would replace an input."""
    if not path.name.endswith(endings) or path.is_dir():
        raise VesselSegError(f"Cannot write to {path}; give a file that ends in {', '.join(endings)}.")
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


def write_mask(mask: Scan, provenance: Provenance, path: Path) -> None:
    """Write a mask with a line on how it was made; as `.seg.nrrd`, with its name and terminology too."""
    fields = {NOTE_KEY: provenance.note(mask.values)} if provenance.version else {}
    if path.name.endswith(".seg.nrrd"):
        fields |= {
            "Segment0_ID": SEGMENT_ID,
            "Segment0_Name": SEGMENT_NAME,
            "Segment0_Color": " ".join(map(str, COLOUR)),
            "Segment0_LabelValue": "1",
            "Segment0_Layer": "0",
            "Segment0_Extent": " ".join(f"0 {size - 1}" for size in mask.values.shape[::-1]),
            "Segment0_Tags": f"TerminologyEntry:{TERMINOLOGY}|",
            "Segmentation_MasterRepresentation": "Binary labelmap",
            "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
            "Segmentation_ReferenceImageExtentOffset": "0 0 0",
        }
    write_image(mask, path, fields)


def write_image(scan: Scan, path: Path, fields: dict[str, str] | None = None) -> None:
    """Write the values with their geometry, and no metadata but `fields`. The file appears whole or not at all."""
    check_output(path)
    image = sitk.GetImageFromArray(scan.values)
    spacing = scan.spacing[::-1]
    image.SetSpacing(spacing.tolist())
    image.SetDirection(np.ravel(scan.affine[:3, :3] / spacing).tolist())
    image.SetOrigin(scan.affine[:3, 3].tolist())
    for name, text in (fields or {}).items():
        image.SetMetaData(name, text)
    try:
        with replacing(path) as draft:
            sitk.WriteImage(image, draft, useCompression=True)
            del image
            verify_whole(draft)  # ITK reports no error when the disk fills up
    except (RuntimeError, OSError, EOFError) as error:
        raise VesselSegError(f"Could not write {path}; check that the disk has room.") from error
