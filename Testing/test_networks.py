import itertools

import pytest
import torch
from torch import nn

from training.recipe import load_recipe
from VesselSegLogic.networks import OffENet, build_network, fold
from VesselSegLogic.networks.dual_path import LINES_AND_PLANES, LinearInception, SpatialAttention
from VesselSegLogic.networks.off_enet import Dilated, InceptionModule, ResidualBlock
from VesselSegLogic.networks.projection import Slabs, unproject


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def unsettled(network):
    """Move every weight and statistic off its start, where many branches are zero."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.7, 1.5)
    return network.eval()


@pytest.mark.parametrize("axis", range(3))
def test_unprojection_returns_each_feature_to_the_voxel_of_its_maximum(axis):
    volume = torch.rand(2, 1, 11, 12, 13)
    slabs = Slabs(axis, thickness=5, stride=3)
    mips, sources = slabs.project(volume)
    features = slabs.as_stack(slabs.as_pictures(torch.cat([mips, -2 * mips], dim=1)), batch=2)

    expected = torch.zeros_like(volume)
    for start in range(0, volume.shape[2 + axis] - 2, 3):
        length = min(5, volume.shape[2 + axis] - start)
        slab = volume.narrow(2 + axis, start, length)
        expected.narrow(2 + axis, start, length).add_(slab * (slab == slab.amax(2 + axis, keepdim=True)))
    torch.testing.assert_close(unproject([features], [sources], (11, 12, 13)), torch.cat([expected, -2 * expected], 1))


@pytest.mark.parametrize(("thickness", "stride"), [(5, 2), (32, 6), (16, 16)])
@pytest.mark.parametrize("size", [7, 16, 33, 128])
def test_slabs_cover_every_voxel(thickness, stride, size):
    one_bright_voxel_each = torch.eye(size).reshape(size, 1, size, 1, 1)
    mips, _ = Slabs(0, thickness, stride).project(one_bright_voxel_each)
    assert mips.flatten(1).amax(1).eq(1).all()


def test_both_paths_learn_from_the_voxel_loss_and_the_mip_loss_reaches_the_2d_path_alone():
    network = build_network(load_recipe("tof").model.architecture)
    logits, mip_logits = network.both_paths(torch.randn(2, 1, 32, 32, 32))

    def learning(loss):
        network.zero_grad()
        loss.backward(retain_graph=True)
        return {name for name, value in network.named_parameters() if value.grad is not None and value.grad.any()}

    names = {name for name, _ in network.named_parameters()}
    assert learning(logits.square().mean()) == {name for name in names if not name.startswith("mip_head")}
    assert learning(sum(mips.square().mean() for mips in mip_logits)) == {n for n in names if n.startswith("mip_")}
    assert len(mip_logits) == 3


def test_the_linear_inception_kernel_is_the_sum_of_its_branches():
    block, features = unsettled(LinearInception(4)), torch.randn(1, 4, 6, 7, 8)
    convolve = nn.functional.conv3d
    total = features + convolve(convolve(features, block.cube, padding=1), block.point[..., None, None, None])
    total += sum(convolve(features, kernel, padding="same") for kernel in block.branches)
    assert [kernel.shape[2:] for kernel in block.branches] == list(LINES_AND_PLANES)
    torch.testing.assert_close(block(features), block.norm(total).relu())


def test_attention_scales_all_channels_of_a_voxel_alike():
    features = torch.rand(1, 4, 3, 3, 3) + 1
    gate = SpatialAttention(4)(features) / features
    torch.testing.assert_close(gate, gate[:, :1].expand_as(gate))
    assert 0 < gate.min() < gate.max() < 1


def test_the_inception_module_concatenates_two_branches_and_its_input():
    module, features = unsettled(InceptionModule(3, 5)), torch.randn(1, 3, 6, 7, 8)
    convolve = nn.functional.conv3d
    joined = torch.cat([convolve(features, module.cube, padding=1), convolve(features, module.point), features], 1)
    torch.testing.assert_close(module(features), convolve(joined, module.merge[..., None, None, None]))


@pytest.mark.parametrize("rate", [1, 2, 4])
def test_interleaved_grids_equal_a_dilated_convolution(rate):
    plain, features = nn.Conv3d(3, 3, 3, padding=1), torch.randn(2, 3, 8, 12, 16)
    dilated = nn.functional.conv3d(features, plain.weight, plain.bias, padding=rate, dilation=rate)
    torch.testing.assert_close(Dilated(rate, [plain])(features), dilated)


@pytest.mark.parametrize("recipe", ["tof", "cta", "tof-paper", "cta-paper"])
def test_the_folded_network_equals_the_trained_one(recipe):
    network, image = unsettled(build_network(load_recipe(recipe).model.architecture)), torch.randn(1, 1, 16, 32, 16)
    with torch.no_grad():
        logits = network(image)
        torch.testing.assert_close(fold(network)(image), logits, rtol=0, atol=1e-4 * logits.abs().max())
    assert logits.shape == image.shape


@pytest.mark.parametrize(("layers", "activation"), list(itertools.product((20, 22), ("relu", "elu", "prelu"))))
def test_every_variant_of_off_enet_has_its_layers_and_learns_in_all_of_them(layers, activation):
    for switches in itertools.product((False, True), repeat=3):
        options = dict(zip(("dilation", "inception", "up_skips"), switches, strict=True))
        network = OffENet(
            widths=[4, 6, 8], inner_widths=[4] * 3, stride=1, layers=layers, activation=activation, **options
        )
        network(torch.randn(2, 1, 8, 8, 8)).square().mean().backward()
        assert 2 + 2 * sum(isinstance(module, ResidualBlock) for module in network.modules()) == layers
        assert [stage.rate for stage in network.stages] == ([1, 2, 4] if options["dilation"] else [1, 1, 1])
        assert any(isinstance(module, InceptionModule) for module in network.modules()) == options["inception"]
        assert len(network.up_skips) == 2 * options["up_skips"]
        assert all(parameter.grad is not None for parameter in network.parameters())
