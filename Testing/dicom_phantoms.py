"""A scan written as DICOM, the way a scanner would slice it."""

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from .helpers import resampled

IDENTITY = {"PatientName": "Sentinel^Name", "PatientID": "SENTINEL-ID", "StudyDate": "19870613"}


def slices_of(scan, heights=None, tilt_degrees=0.0, modality="MR", number=1):
    """Return a data set per slice. `heights` are mm along the table from the scan's first slice."""
    dz, dy, dx = scan.spacing
    heights = np.arange(len(scan.values)) * dz if heights is None else heights
    tilt = np.radians(tilt_degrees)
    across, down = np.array([1.0, 0, 0]), np.array([0, np.cos(tilt), -np.sin(tilt)])
    series, slices = uid.generate_uid(), []
    for index, height in enumerate(heights):
        position = scan.affine[:3, 3] + (0, 0, height)
        affine = np.eye(4)
        affine[:3] = np.column_stack([across * dx, down * dy, (0, 0, 1), position])
        pixels = np.rint(resampled(scan, affine, (1, *scan.values.shape[1:]))[0])
        data = Dataset()
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        data.update(IDENTITY)
        data.SOPClassUID = uid.MRImageStorage if modality == "MR" else uid.CTImageStorage
        data.Modality, data.SeriesInstanceUID, data.SeriesNumber = modality, series, number
        data.StudyInstanceUID, data.FrameOfReferenceUID = f"{series[:40]}.1", f"{series[:40]}.2"
        data.SeriesDescription = "Sentinel description"
        data.InstanceNumber, data.ImageType = index + 1, ["ORIGINAL", "PRIMARY", "M"]
        data.ImagePositionPatient = np.round(position, 4).tolist()
        data.ImageOrientationPatient = np.round([*across, *down], 6).tolist()
        data.PixelSpacing = [round(dy, 6), round(dx, 6)]
        if modality == "CT":
            data.RescaleSlope, data.RescaleIntercept = 1, -1024
            pixels += 1024
        data.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
        slices.append(data)
    return slices


def enhanced(slices, slopes=None):
    """Return one multi-frame data set, with its geometry only in the functional groups."""

    def item(**tags):
        data = Dataset()
        data.update(tags)
        return [data]

    first, data = slices[0], Dataset()
    data.file_meta = first.file_meta
    data.update(IDENTITY | {"Modality": "MR", "SOPClassUID": uid.EnhancedMRImageStorage, "SeriesNumber": 1})
    data.SeriesInstanceUID = first.SeriesInstanceUID
    data.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=first.PixelSpacing),
        PlaneOrientationSequence=item(ImageOrientationPatient=first.ImageOrientationPatient),
    )
    slopes = slopes or [1] * len(slices)
    data.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=one.ImagePositionPatient),
            PixelValueTransformationSequence=item(RescaleSlope=slope, RescaleIntercept=0, RescaleType="US"),
        )[0]
        for one, slope in zip(slices, slopes, strict=True)
    ]
    pixels = np.stack([one.pixel_array / slope for one, slope in zip(slices, slopes, strict=True)])
    data.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
    return data


def save(slices, folder):
    """Write the files without endings, under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.iterdir()))
    for number, data in zip(np.random.default_rng(0).permutation(len(slices)), slices, strict=True):
        data.save_as(folder / f"IM{start + number}", enforce_file_format=True)
    return folder
