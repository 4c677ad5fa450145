import math
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from training import cli
from training.ablation import variants
from training.batches import Batches, Material
from training.loop import Budget, Run
from training.losses import TERMS, Loss
from training.recipe import load_recipe
from VesselSegLogic import VesselSegError, segment
from VesselSegLogic.metrics import dice
from VesselSegLogic.model import load_model, load_plain
from VesselSegLogic.networks import build_network
from VesselSegLogic.weights import bundled_path

from .helpers import CHECKOUT


def small(name, size=32):
    return load_recipe(name).with_patches([size] * 3, 2)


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
    held_out = Batches(recipe, recipe.stages[0], Material(), seed=99)

    batch = [torch.cat(parts) for parts in zip(*(held_out[step] for step in range(6)), strict=True)]

    def loss(network):
        with torch.no_grad():
            return recipe.loss.of_network(network, *batch)

    before = loss(run.network)
    assert loss(load_model(run.fit(Material(), Budget(60))).network) < 0.85 * before


@pytest.mark.parametrize("name", ["tof-paper", "cta-paper"])
def test_the_papers_full_size_networks_take_steps(tmp_path, name):
    run = Run(small(name, 16), tmp_path, device="cpu")
    start = [parameter.clone() for parameter in run.network.parameters()]
    run.fit(Material(), Budget(3))
    assert all((now != then).any() for now, then in zip(run.network.parameters(), start, strict=True))


def test_a_stopped_cascade_resumes_to_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr("training.loop.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("training.loop.REPORT_SECONDS", 0)
    monkeypatch.setattr("training.loop.SAVING_SHARE", math.inf)
    recipe, lines = small("cta", 16), []
    whole = Run(recipe, tmp_path / "whole", device="cpu").fit(Material(), Budget(8), report=lines.append)
    assert list(dict.fromkeys(line.split()[1].rstrip(",") for line in lines)) == ["basic", "complete", "enhanced"]

    def stop_halfway(line):
        if "step 5 " in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Run(recipe, tmp_path / "broken", device="cpu").fit(Material(), Budget(8), report=stop_halfway)
    resumed = Run(recipe, tmp_path / "broken", device="cpu")
    assert resumed.step == 4
    tensors = [load_model(path).network.state_dict() for path in (whole, resumed.fit(Material(), Budget(8)))]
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
    code = "import sys; sys.modules.update(SimpleITK=None, vtk=None, pydicom=None); import training.commands"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0


def test_a_recipe_for_a_gpu_gets_patches_that_fit_a_cpu_and_the_others_keep_theirs():
    assert load_recipe("cta-paper").for_cpu().stages[0].patch == [32, 32, 32]
    assert all(load_recipe(name).for_cpu() == load_recipe(name) for name in ("tof", "cta", "tof-paper"))
    with pytest.raises(VesselSegError, match="multiples of 16"):
        small("tof", 24)


def test_snapshots_are_averaged_and_batch_norm_is_measured_anew(tmp_path, monkeypatch):
    recipe = small("tof")
    optimiser = replace(recipe.optimiser, average_over=1, snapshots=3, snapshots_from=0.4)
    run = Run(replace(recipe, optimiser=optimiser, stages=recipe.stages[:1]), tmp_path, device="cpu")
    kernels = []
    monkeypatch.setattr("training.loop.REPORT_SECONDS", 0)
    run.fit(Material(), Budget(10), report=lambda _: kernels.append(run.network.stem.convolution.weight.clone()))
    stem = run.averaged.stem
    torch.testing.assert_close(stem.convolution.weight, (kernels[5] + kernels[7] + kernels[9]) / 3)
    images = torch.cat([Batches(recipe, recipe.stages[0], Material(), 0)[number][0] for number in (10, 11)])
    torch.testing.assert_close(stem.norm.running_mean, stem.convolution(images).mean((0, 2, 3, 4)), rtol=0, atol=1e-4)


def test_two_processes_make_the_update_of_one_with_twice_the_batch(tmp_path):
    text = (CHECKOUT / "training/recipes/tof.toml").read_text()
    text = text.replace("[loss]", "[loss]\nper_sample = true").replace("until = 0.75", "until = 0")
    (tmp_path / "r.toml").write_text(text.replace("[optimiser]", "[optimiser]\nmixed_precision = false"))
    fit = ["fit", "--recipe", str(tmp_path / "r.toml"), "--init", "bundled", "--steps", "2", "--patch", "32"]
    assert cli.main([*fit, "--batch", "4", "--device", "cpu", "--output", str(tmp_path / "one")]) == 0
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    both = [*fit, "--batch", "2", "--device", "cpu", "--output", tmp_path / "two"]
    subprocess.run([sys.executable, *torchrun, "-m", "training", *both], cwd=CHECKOUT, check=True)

    start = load_model(bundled_path("tof")).network.state_dict()
    one, two = (
        torch.cat([(tensor - start[name]).flatten() for name, tensor in load_plain(path)["network"].items()])
        for path in (tmp_path / "one/checkpoint.pt", tmp_path / "two/checkpoint.pt")
    )
    assert one.norm() > 0.01
    assert (one - two).norm() < 0.01 * one.norm()


@pytest.mark.parametrize("name", ["tof", "cta"])
def test_every_variant_of_a_paper_differs_from_the_base_and_takes_a_step(name):
    recipes = variants(small(name))
    assert sum(recipe == recipes["base"] for recipe in recipes.values()) == 1
    batch = Batches(recipes["base"], recipes["base"].stages[-1], Material(), 0)[0]
    for recipe in recipes.values():
        network = build_network(recipe.model.architecture)
        recipe.loss.of_network(network, *batch).backward()
        assert all(parameter.grad is not None for parameter in network.parameters())


def test_an_ablation_gives_a_table_and_a_rerun_trains_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("training.ablation.SCORED_PATCHES", 4)
    command = ["ablate", "--recipe", "cta", "--steps", "2", "--patch", "16", "--seeds", "2", "--only", "no-dilation"]
    for runs in (4, 0):
        assert cli.main([*command, "--output", str(tmp_path)]) == 0
        assert capsys.readouterr().out.count(", seed ") == runs
    header, *rows = (tmp_path / "table.csv").read_text().splitlines()
    assert header.startswith("variant,dice,dice_sd")
    assert [row.split(",")[0] for row in rows] == ["base", "no-dilation"]


def test_a_checkpoint_and_a_model_with_only_their_first_entries_open(tmp_path, tof):
    recipe = small("tof")
    Run(recipe, tmp_path, device="cpu", start=load_model(bundled_path("tof"))).fit(Material(), Budget(1))
    whole = segment(tof, weights=tmp_path / "model.pt", float32=True).mask
    assert whole.any()
    for name, later in (("checkpoint.pt", ("snapshots", "history")), ("model.pt", ("ranges",))):
        content = {key: value for key, value in load_plain(tmp_path / name).items() if key not in later}
        del content["settings"]["erode_and_smooth"], content["settings"]["join_pieces"]
        torch.save(content, tmp_path / name)
    assert dice(segment(tof, weights=tmp_path / "model.pt").mask, whole) > 0.97
    assert Run(recipe, tmp_path, device="cpu").step == 1
