"""DICOM folders and multi-frame files, as they stand."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import VesselSegError, memory_errors_explained
from ..scan import Scan
from .dicom_frames import Frame, frames_in
from .dicom_series import Series, choose_series

DECODING_THREADS = 4


def find_series(path: Path, wanted: str | None, subfolders: bool = True) -> tuple[Series, list[Frame]]:
    """Return the series to use, and all frames that were found."""
    files = (
        sorted(file for file in path.glob("**/*" if subfolders else "*") if file.is_file()) if path.is_dir() else [path]
    )
    frames = list(itertools.chain.from_iterable(map(frames_in, files)))
    if not frames:
        problem = "holds no DICOM images" if path.is_dir() else "is not an image that VesselSeg reads"
        raise VesselSegError(f"{path} {problem}; give a NIfTI, NRRD or MetaImage file, or a DICOM folder.")
    return choose_series(frames, wanted), frames


def read_dicom(path: Path, wanted: str | None, subfolders: bool) -> Scan:
    series, frames = find_series(path, wanted, subfolders)
    stack = series.stack()
    stack.grid()  # refuses what is past the limits, before any pixel is decoded
    if cut := next((frame for frame in series.frames if not frame.is_whole), None):
        raise VesselSegError(f"{cut.path} is cut short; copy or export the series again.")

    first_frames = {frame.path: frame for frame in frames if frame.index == 0}
    paths = {frame.path for frame in series.frames}
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        decoded = dict(zip(paths, pool.map(_decode, (first_frames[file] for file in paths)), strict=True))
    slices = [_rescaled(decoded[frame.path][frame.index], first_frames[frame.path], frame) for frame in series.frames]
    del decoded
    scan = stack.assemble(slices)

    first = series.frames[0]
    warnings = list(scan.warnings)
    if series.left_out:
        warnings.append(
            f"{series.left_out} of the series' images were dropped: localisers, MIPs, repeats or slices out of line."
        )
    if first.modality == "MR" and first.with_contrast:
        warnings.append("The tags name a contrast agent. The model knows TOF-MRA only, not contrast-enhanced MRA.")
    modality = None if first.modality == "OT" else first.modality
    return replace(scan, dicom_modality=modality, is_anatomical_mr=first.is_anatomical_mr, warnings=tuple(warnings))


def _decode(first: Frame) -> np.ndarray:
    """Return a file's frames, rescaled as its first frame says, in the smallest type that holds them."""
    try:
        with memory_errors_explained():
            pixels = sitk.GetArrayFromImage(sitk.ReadImage(str(first.path), imageIO="GDCMImageIO"))
    except RuntimeError as error:
        raise VesselSegError(
            f"{first.path} cannot be decoded (transfer syntax: {first.encoding}); export the series uncompressed."
        ) from error
    is_short = pixels.dtype.kind != "f" and pixels.min() >= -(2**15) and pixels.max() < 2**15
    return pixels.astype(np.int16 if is_short else np.float32, copy=False).reshape(-1, *first.shape)


def _rescaled(pixels: np.ndarray, first: Frame, frame: Frame) -> np.ndarray:
    if frame.rescale == first.rescale:
        return pixels
    return (pixels.astype(np.float32) - first.rescale[1]) * (frame.rescale[0] / first.rescale[0]) + frame.rescale[1]
