"""The subcommands that take a mask: measure, export, trace and isolate."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from .errors import VesselSegError
from .files import SURFACE_ENDINGS


def measure_command(arguments: argparse.Namespace) -> None:
    from .analysis.results import FILES, write_measurements
    from .reading import read_scan
    from .reading.mask_file import read_mask
    from .writing import check_folder

    check_folder(arguments.output)
    region = read_scan(arguments.region) if arguments.region else None
    if region and not (region.values > 0.5).any():
        raise VesselSegError(f"The region {arguments.region} is empty; give a mask or a label map.")
    for row in write_measurements(*read_mask(arguments.mask), arguments.output, region).tree_rows:
        print(", ".join(f"{name} {value}" for name, value in row.items()))
    print(f"Wrote {', '.join(FILES)} in {arguments.output}.")


def export_command(arguments: argparse.Namespace) -> None:
    import numpy as np

    from .analysis.results import within
    from .reading import read_scan
    from .reading.mask_file import read_mask
    from .writing import ENDINGS, check_output, write_mask

    output, is_surface = arguments.output, arguments.output.suffix in SURFACE_ENDINGS
    inputs = filter(None, (arguments.mask, arguments.region, arguments.source))
    check_output(output, *inputs, endings=(*SURFACE_ENDINGS, ".seg.nrrd", ".dcm", *ENDINGS))
    if not is_surface and (arguments.largest or arguments.piece or arguments.open_ends):
        raise VesselSegError(
            f"--largest, --piece and --open-ends are for surfaces; write {', '.join(SURFACE_ENDINGS)}."
        )
    if (output.suffix == ".dcm") != bool(arguments.source):
        raise VesselSegError("A DICOM SEG needs both an output that ends in .dcm and --source, its DICOM folder.")
    mask, provenance = read_mask(arguments.mask)
    limits: dict[str, Any] = {}
    if arguments.region:
        from .analysis.voxels import box_on

        region = read_scan(arguments.region)
        mask, provenance, limits = (
            within(mask, region),
            replace(provenance, edited="yes"),
            {"region": box_on(mask, region)},
        )
    if is_surface:
        from .analysis.polydata import write_surface
        from .analysis.surface import make_surface

        piece = "largest" if arguments.largest else np.array(arguments.piece) if arguments.piece else None
        write_surface(make_surface(mask, piece=piece, open_ends=arguments.open_ends, **limits), output)
    elif arguments.source:
        from .dicom_seg import write_dicom_seg
        from .reading.dicom_frames import frames_in

        if output.exists() and any(frame.modality != "SEG" for frame in frames_in(output)):
            raise VesselSegError(f"The output {output} is a DICOM image; choose another name.")
        write_dicom_seg(mask, provenance, arguments.source, arguments.series, output)
    else:
        write_mask(mask, provenance, output)
    print(f"Wrote {output}.")


def trace_command(arguments: argparse.Namespace) -> None:
    from .analysis.trace import trace
    from .cleanup import CERTAIN
    from .reading import read_scan
    from .reading.mask_file import read_mask
    from .writing import check_output, write_mask

    check_output(arguments.output, *filter(None, (arguments.mask, arguments.scan, arguments.probability)))
    (mask, provenance), scan = read_mask(arguments.mask), read_scan(arguments.scan, series=arguments.series)
    probability = read_scan(arguments.probability) if arguments.probability else None
    if not all(image.has_grid_of(scan) for image in (mask, probability) if image):
        raise VesselSegError("The mask or the probability is not on the scan's grid; give the scan that it came from.")
    likely = probability.values * CERTAIN if probability else None
    found = trace(scan, arguments.start, arguments.end, likely, arguments.modality)
    mask.values[found.box] |= found.mask
    write_mask(mask, replace(provenance, edited="yes"), arguments.output)
    print(f"Wrote {arguments.output}.")


def isolate_command(arguments: argparse.Namespace) -> None:
    from .analysis.isolate import isolate
    from .reading.mask_file import read_mask
    from .writing import check_output, write_mask

    check_output(arguments.output, arguments.mask)
    mask, provenance = read_mask(arguments.mask)
    kept = replace(mask, values=isolate(mask, arguments.keep, arguments.remove))
    write_mask(kept, replace(provenance, edited="yes"), arguments.output)
    print(f"Wrote {arguments.output}: {kept.nonzero_ml:.1f} of {mask.nonzero_ml:.1f} ml.")


def add_mask_commands(commands: Any) -> None:
    point: dict[str, Any] = {"nargs": 3, "type": float, "metavar": ("L", "P", "S")}

    def add(name: str, run: Any, purpose: str, output: str, output_help: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose)
        command.set_defaults(run=run)
        command.add_argument("mask", type=Path, metavar="MASK")
        command.add_argument("--output", required=True, type=Path, metavar=output, help=output_help)
        return command

    command = add("measure", measure_command, "centrelines, figures and a surface", "DIR", "gets the tables and meshes")
    command.add_argument("--region", type=Path, metavar="MASK", help="measure only here; a label map gives a row each")

    command = add(
        "export",
        export_command,
        "a mask as a surface or segmentation",
        "FILE",
        ".stl, .ply, .obj, .vtp, .seg.nrrd or .dcm",
    )
    command.add_argument("--region", type=Path, metavar="MASK", help="export only what lies here")
    pieces = command.add_mutually_exclusive_group()
    pieces.add_argument("--largest", action="store_true", help="only the largest connected piece")
    pieces.add_argument("--piece", **point, help="only the piece nearest to this point, in LPS mm")
    command.add_argument("--open-ends", action="store_true", help="leave cut vessels open, for flow simulation")
    command.add_argument("--source", type=Path, metavar="DICOM_DIR", help="the series that a DICOM SEG refers to")
    command.add_argument("--series", help="which one, if there are several")

    command = add("trace", trace_command, "add a missed vessel between two points", "MASK", "the mask with the vessel")
    command.add_argument("--scan", required=True, type=Path)
    command.add_argument("--from", dest="start", required=True, **point, help="in LPS mm")
    command.add_argument("--to", dest="end", required=True, **point)
    command.add_argument("--probability", type=Path, metavar="FILE", help="from segment --save-probability")
    command.add_argument("--modality", choices=("auto", "tof", "cta"), default="auto")
    command.add_argument("--series", help="which series of a DICOM folder")

    command = add("isolate", isolate_command, "split a mask at its narrowest contacts", "MASK", "the part that is kept")
    command.add_argument("--keep", required=True, action="append", **point, help="in LPS mm; may repeat")
    command.add_argument("--remove", action="append", default=[], **point, help="may repeat")
