import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from training import cli
from training.batches import SimulatedBatches
from training.loop import Budget, Run
from training.losses import TERMS, Loss
from training.recipe import load_recipe
from training.sources import Sources
from VesselSegLogic import VesselSegError, segment
from VesselSegLogic.metrics import dice
from VesselSegLogic.model import load_model

from .helpers import CHECKOUT


def small(name, size=32):
    recipe = load_recipe(name)
    return replace(recipe, stages=[replace(stage, patch=[size] * 3, batch=2) for stage in recipe.stages])


def logits_and_label():
    """For 1,000 voxels: 300 true positives, 100 false positives and 200 false negatives, all certain."""
    label = torch.arange(1000) < 500
    found = (torch.arange(1000) >= 200) & (torch.arange(1000) < 600)
    return 40 * found.float() - 20, label.float()


@pytest.mark.parametrize(
    ("term", "share", "expected"),
    [
        ("dice", 0.3, 1 / 3),
        ("squared-dice", 0.3, 1 / 3),
        ("tversky", 0.3, 170 / 470),
        ("tversky", 0.7, 130 / 430),
        ("focal-tversky", 0.7, (130 / 430) ** 0.75),
        ("cross-entropy", 0.3, 6.0),
    ],
)
def test_losses_match_their_definitions(term, share, expected):
    logits, label = logits_and_label()
    loss = Loss({term: 1}, false_positive_share=share).of_logits(logits, label, torch.ones(1000))
    assert loss.item() == pytest.approx(expected, abs=0.002)


def test_unknown_voxels_get_no_gradient():
    logits, weight = torch.zeros(1000, requires_grad=True), (torch.arange(1000) % 2).float()
    Loss(dict.fromkeys(TERMS, 1.0)).of_logits(logits, logits_and_label()[1], weight).backward()
    assert torch.equal(logits.grad != 0, weight > 0)


@pytest.mark.parametrize("name", ["tof", "cta"])
def test_training_lowers_the_loss(tmp_path, name):
    recipe = small(name)
    recipe = replace(recipe, stages=[replace(recipe.stages[-2], batch=4)])
    run = Run(recipe, tmp_path, device="cpu")
    held_out = SimulatedBatches(recipe, recipe.stages[0], Sources(), seed=99)

    batch = [torch.cat(parts) for parts in zip(*(held_out[step] for step in range(6)), strict=True)]

    def loss(network):
        with torch.no_grad():
            return recipe.loss.of_network(network, *batch)

    before = loss(run.network)
    assert loss(load_model(run.fit(Sources(), Budget(60))).network) < 0.85 * before


@pytest.mark.parametrize("name", ["tof-paper", "cta-paper"])
def test_the_papers_full_size_networks_take_steps(tmp_path, name):
    run = Run(small(name, 16), tmp_path, device="cpu")
    start = [parameter.clone() for parameter in run.network.parameters()]
    run.fit(Sources(), Budget(3))
    assert all((now != then).any() for now, then in zip(run.network.parameters(), start, strict=True))


def test_a_stopped_cascade_resumes_to_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr("training.loop.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("training.loop.REPORT_STEPS", 1)
    recipe, lines = small("cta", 16), []
    whole = Run(recipe, tmp_path / "whole", device="cpu").fit(Sources(), Budget(8), report=lines.append)
    assert list(dict.fromkeys(line.split()[1].rstrip(",") for line in lines)) == ["basic", "complete", "enhanced"]

    def stop_halfway(line):
        if "step 5 " in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Run(recipe, tmp_path / "broken", device="cpu").fit(Sources(), Budget(8), report=stop_halfway)
    resumed = Run(recipe, tmp_path / "broken", device="cpu")
    assert resumed.step == 4
    tensors = [load_model(path).network.state_dict() for path in (whole, resumed.fit(Sources(), Budget(8)))]
    torch.testing.assert_close(*tensors, rtol=0, atol=0)


def test_the_command_writes_a_model_that_the_engine_takes(tmp_path, tof, truth):
    assert cli.main(["fit", "--recipe", "tof", "--init", "bundled", "--steps", "1", "--output", str(tmp_path)]) == 0
    assert dice(segment(tof, weights=tmp_path / "model.pt").mask, truth) > 0.8


def test_a_wrong_recipe_is_named(tmp_path):
    with pytest.raises(VesselSegError, match="cta, cta-paper, tof, tof-paper"):
        load_recipe("mri")
    text = (CHECKOUT / "training/recipes/tof.toml").read_text().replace("mip_weight", "mip_wieght")
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(VesselSegError, match="mip_wieght"):
        load_recipe(str(tmp_path / "mine.toml"))


def test_training_imports_without_simpleitk_or_vtk():
    code = "import sys; sys.modules.update(SimpleITK=None, vtk=None, pydicom=None); import training.loop, training.cli"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0
