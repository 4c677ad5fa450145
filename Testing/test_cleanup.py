import numpy as np
import pytest
from scipy import ndimage

from VesselSegLogic.cleanup import MaskRule
from VesselSegLogic.pieces import NEIGHBOURS, Pieces

JOINING = MaskRule(0.5, 0.9, 20, join_pieces=True)


def interrupted_branch(gap_voxels, in_gap, beyond_voxels=8):
    """A trunk's thin branch, whose far part is too short and doubtful to be kept by itself."""
    probability = np.zeros((20, 20, 50), np.uint8)
    probability[6:14, 6:14, 2:20] = probability[10, 10, 20:25] = 255
    probability[9:12, 9:12, 25 : 25 + gap_voxels] = in_gap // 2 + 20
    probability[10, 10, 25 : 25 + gap_voxels] = in_gap
    probability[10, 10, 25 + gap_voxels :][:beyond_voxels] = 180
    return probability


def test_the_papers_clean_up_removes_thin_branches_and_the_default_keeps_them():
    probability = np.zeros((20, 20, 40), np.uint8)
    probability[6:14, 6:14, 2:20] = probability[10, 10, 20:38] = 255
    kept, eroded = (MaskRule(0.5, 0.5, 1, is_papers).apply(probability, 1) for is_papers in (False, True))
    assert np.array_equal(kept, probability > 0)
    assert eroded[8:12, 8:12, 4:18].all() and not eroded[..., 22:].any()


@pytest.mark.parametrize("gap_voxels", [1, 2, 3, 4])
def test_a_short_doubtful_stretch_is_bridged_along_its_likeliest_voxels(gap_voxels):
    probability = interrupted_branch(gap_voxels, 110)
    assert np.array_equal(JOINING.apply(probability, 1), probability >= 110)


@pytest.mark.parametrize(
    ("gap_voxels", "in_gap", "beyond_voxels"), [(1, 40, 8), (5, 110, 8), (2, 110, 2)], ids=["real", "long", "speck"]
)
def test_no_bridge_crosses_a_real_or_long_gap_or_ends_in_a_speck(gap_voxels, in_gap, beyond_voxels):
    probability = interrupted_branch(gap_voxels, in_gap, beyond_voxels)
    assert np.array_equal(JOINING.apply(probability, 1), probability == 255)


def test_a_rule_as_stored_in_an_earlier_scene_draws_the_same_mask():
    stored = {"threshold": 0.5, "seed_threshold": 0.9, "smallest_piece_mm3": 20, "erode_and_smooth": False}
    probability = interrupted_branch(2, 110)
    assert np.array_equal(MaskRule(**stored).apply(probability, 1), probability == 255)


@pytest.mark.parametrize("seed", range(20))
def test_bridged_pieces_are_connected_and_add_only_likely_voxels(seed):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal(rng.integers(1, 40, 3)), 1.2)
    probability = np.clip(40 + 55 * field / field.std(), 0, 255).astype(np.uint8)
    mask = probability > 127
    pieces = Pieces.bridged(mask, probability, 63)
    joined = pieces.with_seeds(mask, 0)
    assert joined[mask].all() and (probability[joined] > 63).all()
    assert len(np.unique(pieces.voxels)) == len(pieces.voxels) == joined.sum()
    for number in np.unique(pieces.numbers):
        one = np.zeros(mask.size, bool)
        one[pieces.voxels[pieces.numbers == number]] = True
        assert one.sum() <= 3 or ndimage.label(one.reshape(mask.shape), NEIGHBOURS)[1] == 1
