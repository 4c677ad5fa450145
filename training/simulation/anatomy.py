"""Which vessels a scene holds."""

from collections.abc import Sequence

from numpy.random import Generator

from .brava import Tree, traced_vessels
from .fields import chance, direction, log_uniform
from .scene import Block
from .vessels import Vessel, artery_or_vein, carotid_siphon, grown_tree, sinus, through, winding_path, with_disease


def random_vessels(
    rng: Generator,
    block: Block,
    trees: Sequence[Tree],
    *,
    carotid_share: float,
    thin_trees: float,
    aneurysm_share: float = 0.35,
) -> list[Vessel]:
    """Return traced and grown vessels of 0.3 to 10 mm, some diseased, with `thin_trees` faint ones on average."""
    focus = block.somewhere(rng, 0.15)
    vessels = []
    if chance(rng, carotid_share):
        vessels += carotid_siphon(rng, focus)
    if chance(rng, 0.55):
        vessels += grown_tree(rng, block.somewhere(rng, 0.3), log_uniform(rng, 0.6, 2.2))
    if chance(rng, 0.07):  # the neck's large vessels
        vessels += grown_tree(rng, block.somewhere(rng), rng.uniform(2.5, 5), artery_or_vein(rng))
    if trees and chance(rng, 0.55):
        vessels += traced_vessels(rng, trees, focus, 0.55 * block.extent.max())
    vessels = with_disease(rng, vessels, focus, aneurysm_share)
    if chance(rng, 0.12):
        radius = rng.uniform(1.3, 4)
        path = through(winding_path(rng, direction(rng), 90, 3 * radius), block.somewhere(rng))
        vessels += sinus(rng, path, radius)
    for _ in range(rng.poisson(thin_trees)):
        vessels += grown_tree(rng, block.somewhere(rng), log_uniform(rng, 0.2, 0.75), artery_or_vein(rng))
    return vessels


def no_thinner_than(vessels: Sequence[Vessel], radius_mm: float) -> list[Vessel]:
    return [vessel.part(vessel.radii >= radius_mm) for vessel in vessels]
