"""NIfTI, NRRD and MetaImage files."""

import contextlib
import gzip
import math
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import VesselSegError, memory_errors_explained
from ..scan import MOST_VOXELS, Scan, check_grid
from .stack import SliceStack

READERS = {
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
IMAGE_ENDINGS = tuple(READERS)
SQUARE_ENOUGH = 0.005  # the cosine between two axes, below which it is only rounding in the header
NOTE_KEY = "ITK_FileNotes"  # in NIfTI, this is `descrip`
PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"


def read_image_file(path: Path) -> Scan:
    return read_channels(path, most=1)[0]


def read_channels(path: Path, most: int) -> list[Scan]:
    """Return each channel of the voxels as an image, and refuse a file with more than `most`."""
    reader = _reader_for(path)
    try:
        with memory_errors_explained(), _skewed_nifti_allowed():
            reader.ReadImageInformation()
            shape, affine = _grid(reader, path, most)
            check_grid(shape, np.linalg.norm(affine[:3, 2::-1], axis=0))
            _check_nifti_is_whole(reader, path)
            values = sitk.GetArrayFromImage(reader.Execute()).reshape(*shape, -1)
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise VesselSegError(
            f"{path} is damaged, cut short or not the format that its name says; copy or export it again."
        ) from error
    return [_squared(Scan(channel, affine), path) for channel in np.moveaxis(values, -1, 0)]


def read_fields(path: Path) -> dict[str, str]:
    """Return the header's entries."""
    reader = _reader_for(path)
    with _skewed_nifti_allowed():
        reader.ReadImageInformation()
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def verify_whole(path: Path) -> None:
    """Raise `RuntimeError` or `EOFError` if the file ends before its last voxel."""
    reader = _reader_for(path)
    reader.ReadImageInformation()
    if reader.GetImageIO() == "NiftiImageIO":
        _check_nifti_is_whole(reader, path)
    else:
        reader.Execute()


def _reader_for(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(next(name for ending, name in READERS.items() if path.name.lower().endswith(ending)))
    return reader


@contextlib.contextmanager
def _skewed_nifti_allowed() -> Iterator[None]:
    """ITK refuses an sform that is off square by as little as rounding, unless the environment allows it."""
    was_set = PERMISSIVE in os.environ
    os.environ.setdefault(PERMISSIVE, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(PERMISSIVE, None)


def _grid(reader: sitk.ImageFileReader, path: Path, most_channels: int) -> tuple[tuple[int, ...], np.ndarray]:
    size, dimensions = reader.GetSize(), reader.GetDimension()
    frames = math.prod(size[3:]) * reader.GetNumberOfComponents()
    if frames > most_channels or math.prod(size[3:]) > 1 or (frames > 1 and frames * math.prod(size) > MOST_VOXELS):
        raise VesselSegError(
            f"{path} holds {frames} time frames or colour channels; save the one to segment as a 3D file."
        )
    if dimensions < 3:
        check_grid(size[::-1], reader.GetSpacing())
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (dimensions, -1)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    if reader.HasMetaDataKey("sform_code") and int(reader.GetMetaData("sform_code")) > 0:
        # ITK squares a sheared sform, or takes the qform instead, and says nothing.
        sform = np.array([reader.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], dtype=float)
        if np.linalg.det(sform[:, :3]) and _skew(sform).max() > SQUARE_ENOUGH:
            affine[:3] = sform * [[-1], [-1], [1]]  # NIfTI is RAS
    return tuple(size[2::-1]), affine


def _skew(affine: np.ndarray) -> np.ndarray:
    """Return the absolute cosines between the axes: i with j, i with k, j with k."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return np.abs(axes.T @ axes)[np.triu_indices(3, 1)]


def _check_nifti_is_whole(reader: sitk.ImageFileReader, path: Path) -> None:
    """ITK fills what is missing from a NIfTI file with zeros."""
    if not reader.HasMetaDataKey("vox_offset"):
        return
    needed = (
        float(reader.GetMetaData("vox_offset")) + math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) / 8
    )
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        if file.seek(0, os.SEEK_END) < needed:
            raise EOFError


def _squared(scan: Scan, path: Path) -> Scan:
    """Put sheared slices, as from a tilted gantry, on a regular grid: masks cannot be stored on a sheared one."""
    skew = _skew(scan.affine)
    if skew.max() <= SQUARE_ENOUGH:
        return scan
    if skew[0] > SQUARE_ENOUGH or skew.max() > 0.7:
        raise VesselSegError(
            f"The axes of {path} are sheared by {np.degrees(np.arcsin(min(skew.max(), 1))):.1f} degrees; "
            "resample it to a square grid, or give the DICOM folder."
        )
    across, down, step, origin = scan.affine[:3].T
    if np.cross(across, down) @ step < 0:
        scan, origin, step = Scan(scan.values[::-1], scan.affine), origin + step * (len(scan.values) - 1), -step
    positions = origin + np.arange(len(scan.values))[:, None] * step
    return SliceStack(positions, across, down, scan.values.shape[1:]).assemble(list(scan.values))
