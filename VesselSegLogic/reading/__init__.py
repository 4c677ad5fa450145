"""The one way in for files and DICOM folders: the right geometry, or the reason why not."""

import os
from pathlib import Path

import SimpleITK as sitk

from ..errors import VesselSegError, memory_errors_explained
from ..scan import Scan, checked
from .image_file import IMAGE_ENDINGS, read_image_file


@memory_errors_explained()
def read_scan(path: str | os.PathLike[str], *, series: str | int | None = None, subfolders: bool = True) -> Scan:
    """Read a NIfTI, NRRD or MetaImage file, a DICOM folder or a multi-frame DICOM file.

    Args:
        path: the file or folder.
        series: which series to take from a folder that has several, as the error lists them.
        subfolders: look for DICOM files in the folder's subfolders too.

    Raises:
        VesselSegError: the input is unreadable or ambiguous; the message says why.
    """
    path = Path(path)
    if not path.exists():
        raise VesselSegError(f"There is no file or folder {path}; check the path.")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # whatever matters is reported in our own words
    if path.is_file() and path.name.lower().endswith(IMAGE_ENDINGS):
        return checked(read_image_file(path))
    from .dicom import read_dicom  # pydicom takes a while to import

    return checked(read_dicom(path, None if series is None else str(series), subfolders))
