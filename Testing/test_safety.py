"""Nothing is lost, a model file runs no code, and a failing GPU or memory ends well."""

import resource
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from VesselSegLogic import VesselSegError, pipeline, read_scan, segment
from VesselSegLogic.metrics import dice
from VesselSegLogic.model import load_model, save_model
from VesselSegLogic.networks import build_network
from VesselSegLogic.weights import bundled_path
from VesselSegLogic.writing import ENDINGS, write_image

from .helpers import CHECKOUT


@pytest.fixture
def scan_path(tmp_path, tof):
    write_image(tof, tmp_path / "scan.nii.gz")
    return tmp_path / "scan.nii.gz"


def test_an_output_never_replaces_an_input(tmp_path, scan_path, vesselseg):
    before = scan_path.read_bytes()
    (tmp_path / "link.nii.gz").symlink_to(scan_path)
    for output in (scan_path, tmp_path / "link.nii.gz", tmp_path / ".." / tmp_path.name / scan_path.name):
        status, text = vesselseg("segment", scan_path, "--output", output)
        assert (status, "also an input" in text) == (1, True)
    assert scan_path.read_bytes() == before


def test_the_output_path_is_checked_before_the_input_is_read(tmp_path, scan_path, vesselseg):
    assert "ends in .nii.gz" in vesselseg("segment", tmp_path / "gone.nii", "--output", tmp_path / "mask.png")[1]
    assert "Cannot write in" in vesselseg("segment", tmp_path / "gone.nii", "--output", scan_path / "mask.nii")[1]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_full_disk_leaves_the_earlier_result(tmp_path, tof, ending):
    path = tmp_path / f"mask{ending}"
    path.write_bytes(b"earlier")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    write_image(tof, tmp_path / "whole" / path.name)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "whole" / path.name).stat().st_size - 300, limits[1]))
    try:
        with pytest.raises(VesselSegError, match="disk has room"):
            write_image(tof, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == b"earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_ctrl_c_while_writing_leaves_the_earlier_result(tmp_path, scan_path, vesselseg, monkeypatch):
    def interrupted(_image, draft, **_):
        draft.write_bytes(b"half")
        raise KeyboardInterrupt

    (tmp_path / "mask.nii").write_bytes(b"earlier")
    monkeypatch.setattr("SimpleITK.WriteImage", interrupted)
    assert vesselseg("segment", scan_path, "--output", tmp_path / "mask.nii") == (130, "vesselseg: stopped.\n")
    assert (tmp_path / "mask.nii").read_bytes() == b"earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_model_file_cannot_run_code(tmp_path, tof):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"format_version": 1, "settings": Payload()}, tmp_path / "model.pt")
    with pytest.raises(VesselSegError, match="not a VesselSeg model"):
        segment(tof, weights=tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_torchs_older_formats_are_refused_before_they_reach_its_loader(tmp_path, tof):
    content = torch.load(bundled_path("tof"), weights_only=True)
    torch.save(content, tmp_path / "model.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(VesselSegError, match="not a VesselSeg model"):
        segment(tof, weights=tmp_path / "model.pt")


def test_a_model_of_the_other_modality_or_a_newer_format_is_refused(tmp_path, tof):
    with pytest.raises(VesselSegError, match="model is for CTA"):
        segment(tof, weights=bundled_path("cta"))
    torch.save({"format_version": 2}, tmp_path / "model.pt")
    with pytest.raises(VesselSegError, match="newer VesselSeg"):
        segment(tof, weights=tmp_path / "model.pt")


def with_scaled_logits(path, factor):
    model = load_model(bundled_path("tof"))
    network = build_network(model.settings.architecture)
    network.load_state_dict(model.network.state_dict())
    with torch.no_grad():
        for parameter in network.head.parameters():
            parameter *= factor
    save_model(replace(model, network=network), path)
    return path


def test_logits_beyond_half_precision_give_the_same_mask_and_nan_is_an_error(tmp_path, tof, tof_result):
    assert dice(segment(tof, weights=with_scaled_logits(tmp_path / "a.pt", 2**13)).mask, tof_result.mask) > 0.95
    with pytest.raises(VesselSegError, match="not numbers"):
        segment(tof, weights=with_scaled_logits(tmp_path / "b.pt", np.nan))


@pytest.mark.parametrize(
    ("device", "error"),
    [
        ("cuda", torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")),
        ("cuda", RuntimeError("CUDA error: no kernel image is available for execution on the device")),
        ("mps", NotImplementedError("The operator 'aten::max_pool3d_with_indices' is not implemented for MPS")),
    ],
)
def test_a_failing_gpu_hands_over_to_the_cpu_and_says_so(tof, tof_result, monkeypatch, device, error):
    on_cpu = pipeline.vessel_probability

    def failing_on_gpu(scan, model, where, **options):
        if where.type != "cpu":
            raise error
        return on_cpu(scan, model, where, **options)

    monkeypatch.setattr(pipeline, "choose_device", lambda _: torch.device(device))
    monkeypatch.setattr(pipeline, "vessel_probability", failing_on_gpu)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Test Card")
    result = segment(tof)
    np.testing.assert_array_equal(result.mask, tof_result.mask)
    assert result.device == "cpu"
    for part in ("Test Card" if device == "cuda" else "mps", torch.__version__, str(error)[:18], "CPU was used"):
        assert part in result.warnings[0]


def test_the_engine_needs_no_numpy_bridge(tof, tof_result, monkeypatch):
    monkeypatch.delattr(torch, "from_numpy")
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    np.testing.assert_array_equal(segment(tof).mask, tof_result.mask)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_running_out_of_memory_gets_a_sentence():
    code = """
import resource, numpy, VesselSegLogic
segment, values = VesselSegLogic.segment, numpy.random.default_rng(0).integers(1, 99, (200, 200, 200), "int16")
segment(VesselSegLogic.Scan(values[:40, :40, :40], numpy.eye(4)), modality="tof", threads=1)  # loads the libraries
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 100 * 2**20,) * 2)
try:
    segment(VesselSegLogic.Scan(values, numpy.diag([0.5, 0.5, 0.5, 1])), modality="tof", threads=1)
except VesselSegLogic.VesselSegError as error:
    print(error)
"""
    assert (
        "crop it" in subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, capture_output=True, text=True).stdout
    )


def test_the_demo_scores_both_samples_and_leaves_masks_and_pictures(tmp_path, vesselseg):
    status, text = vesselseg("demo", "--output", tmp_path)
    scores = [float(part.split()[0]) for part in text.split("Dice ")[1:]]
    assert (status, len(scores)) == (0, 2)
    assert min(scores) > 0.85
    for modality in ("tof", "cta"):
        assert read_scan(tmp_path / f"{modality}-vessels.nii.gz").values.any()
        assert (tmp_path / f"{modality}.png").read_bytes().startswith(b"\x89PNG")
