"""The model file: a network's tensors, and plain metadata on how to use them."""

import functools
import zipfile
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch

from .cleanup import MaskRule
from .errors import VesselSegError
from .files import file_hash, replacing
from .modality import MODALITIES
from .networks import Network, build_network
from .networks.int8 import Ranges
from .normalisation import NORMALISATIONS

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelSettings:
    """All that a model file says about its network.

    Attributes:
        modality: "tof" or "cta".
        architecture: the network's name and options, for `build_network`.
        spacing_mm: the least and greatest voxel size that the network knows; others are resampled.
        normalisation: a key of `NORMALISATIONS`.
        threshold, seed_threshold, smallest_piece_mm3, erode_and_smooth, join_pieces: see `MaskRule`.
    """

    modality: str
    architecture: dict[str, Any]
    spacing_mm: list[float]
    normalisation: str
    threshold: float
    seed_threshold: float
    smallest_piece_mm3: float
    erode_and_smooth: bool = False
    join_pieces: bool = False

    def __post_init__(self) -> None:
        if self.modality not in MODALITIES or self.normalisation not in NORMALISATIONS:
            raise ValueError("the modality or the normalisation is unknown")
        finest, coarsest = self.spacing_mm
        if not 0.1 <= finest <= coarsest:
            raise ValueError("spacing_mm must be two rising sizes of 0.1 mm or more")

    @property
    def mask_rule(self) -> MaskRule:
        return MaskRule(**{entry.name: getattr(self, entry.name) for entry in fields(MaskRule)})


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    settings: ModelSettings
    provenance: dict[str, Any]
    ranges: Ranges = field(default_factory=dict)  # without them, the network does not run in int8
    hash: str = ""  # the start of its file's SHA-256


def save_model(model: Model, path: Path) -> None:
    """Write the model, with its kernels in half precision."""
    tensors = {
        name: (tensor.half() if tensor.dim() > 1 else tensor).cpu().contiguous()
        for name, tensor in model.network.state_dict().items()
    }
    content = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(model.settings),
        "provenance": model.provenance,
        "tensors": tensors,
        "ranges": model.ranges,
    }
    with replacing(path) as draft:
        torch.save(content, draft)


def load_model(path: Path) -> Model:
    """Read a model file, or reuse it if it is unchanged. Nothing in it is run as code."""
    if not path.is_file():
        raise VesselSegError(f"There is no model file at {path}; check the path.")
    return _load(path.resolve(), path.stat().st_mtime_ns)


def load_plain(path: Path) -> Any:
    """Read tensors and plain data. Before torch 2.6, its tar and TorchScript formats got past `weights_only`."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04" or any("constants.pkl" in name for name in zipfile.ZipFile(file).namelist()):
            raise ValueError("not a plain torch archive")
    return torch.load(path, map_location="cpu", weights_only=True)


@functools.lru_cache(maxsize=4)
def _load(path: Path, _modified: int) -> Model:
    try:
        content = load_plain(path)
        if content["format_version"] > FORMAT_VERSION:
            raise VesselSegError(f"{path} was made by a newer VesselSeg; update VesselSeg to use it.")
        settings = ModelSettings(**content["settings"])
        network = build_network(settings.architecture)
        network.load_state_dict(content["tensors"])
        ranges = content.get("ranges", {})
        if not all(tensor.isfinite().all() for tensor in (*content["tensors"].values(), *ranges.values())):
            raise VesselSegError(f"{path} holds values that are not numbers; it is damaged, so use another model.")
        return Model(network.eval(), settings, content["provenance"], ranges, file_hash(path)[:12])
    except VesselSegError:
        raise
    except Exception as error:  # a foreign file fails in the unpickler in any number of ways
        raise VesselSegError(
            f"{path} is damaged or is not a VesselSeg model; use a model.pt written by vesselseg-train."
        ) from error
