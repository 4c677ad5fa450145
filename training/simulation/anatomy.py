"""Which vessels a scene holds."""

from collections.abc import Sequence

from numpy.random import Generator

from .brava import Tree, traced_vessels
from .fields import chance, direction, log_uniform
from .real_lumen import Angiogram
from .render import Lumen, render
from .scene import Block
from .vessels import (
    Kind,
    Vessel,
    artery_or_vein,
    carotid_siphon,
    grown_tree,
    sinus,
    through,
    winding_path,
    with_disease,
)

ROUGH_SHARE = 0.3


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


def random_lumen(
    rng: Generator,
    block: Block,
    vessels: Sequence[Vessel],
    angiograms: Sequence[Angiogram],
    *,
    real_share: float,
    real_kind: Kind,
    smallest_radius_mm: float,
) -> Lumen:
    """Render the vessels, some with a rough wall. `real_share` of the scenes also get real ones, of every calibre."""
    drawn = [vessel.part(vessel.radii >= smallest_radius_mm) for vessel in vessels]
    lumen = render(rng, drawn, block.shape, block.spacing)
    if angiograms and not smallest_radius_mm and chance(rng, real_share):
        real = angiograms[int(rng.integers(len(angiograms)))].lumen(rng, block, real_kind)
        lumen = lumen.joined(real) if real else lumen
    return lumen.roughened(rng) if chance(rng, ROUGH_SHARE) else lumen
