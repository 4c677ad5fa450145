"""From a skeleton's voxels to junctions and the paths between them, without the spurs that rough walls cause."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from .voxels import Voxels

SHORTEST_BRANCH_MM = 1.5  # how far a side branch must reach beyond its parent's wall, at least


@dataclass(eq=False)
class Path:
    """Rows of (L, P, S, depth) from the node `start` to the node `end`, without the nodes themselves."""

    start: int
    end: int
    rows: np.ndarray

    @cached_property
    def length(self) -> float:
        return float(np.linalg.norm(np.diff(self.rows[:, :3], axis=0), axis=1).sum())

    def leaving(self, node: int) -> "Path":
        return self if self.start == node else Path(self.end, self.start, self.rows[::-1])


class Graph:
    """`nodes` holds a row of (L, P, S, depth) for each, and `paths_at` their paths, where a loop counts twice."""

    def __init__(self, voxels: Voxels, skeleton: np.ndarray) -> None:
        points = voxels.points(skeleton)
        rows = np.column_stack([points, voxels.depth(points)])
        touching = voxels.adjacency(skeleton)
        touching = (touching + touching.T).tocsr()
        is_node = np.diff(touching.indptr) != 2
        # A ring without any junction needs a node to start from.
        _, piece = connected_components(touching, directed=False)
        is_node[np.unique(piece, return_index=True)[1][np.bincount(piece, is_node) == 0]] = True

        members = np.flatnonzero(is_node)
        _, cluster = connected_components(touching[members][:, members], directed=False)
        self.nodes = np.column_stack([np.bincount(cluster, part) / np.bincount(cluster) for part in rows[members].T])
        node_of = dict(zip(members.tolist(), cluster.tolist(), strict=True))
        self.paths_at: dict[int, list[Path]] = defaultdict(list)
        neighbours, starts, walked = touching.indices.tolist(), touching.indptr.tolist(), set()
        for member in node_of:
            for current in neighbours[starts[member] : starts[member + 1]]:
                chain, previous = [], member
                while current not in node_of and current not in walked:
                    chain.append(current)
                    walked.add(current)
                    first, second = neighbours[starts[current] : starts[current] + 2]
                    previous, current = current, second if first == previous else first
                if chain:
                    self._add(Path(node_of[member], node_of[current], rows[chain]))
        while self._simplify():
            pass

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(path for paths in self.paths_at.values() for path in paths))

    def degree(self, node: int) -> int:
        return len(self.paths_at[node])

    def _add(self, path: Path) -> None:
        self.paths_at[path.start].append(path)
        self.paths_at[path.end].append(path)

    def _remove(self, path: Path) -> None:
        self.paths_at[path.start].remove(path)
        self.paths_at[path.end].remove(path)

    def _span(self, path: Path) -> float:
        ends = self.nodes[[path.start, path.end], :3] - path.rows[[0, -1], :3]
        return path.length + float(np.linalg.norm(ends, axis=1).sum())

    def _simplify(self) -> bool:
        """Make one pass, the shortest paths first, and tell whether anything changed."""
        changed = any([self._join_at(node) for node in list(self.paths_at)])  # noqa: C419 - all must run
        for span, path in sorted(((self._span(path), path) for path in self.paths), key=lambda pair: pair[0]):
            if path not in self.paths_at[path.start]:
                continue
            tip, root = sorted((path.start, path.end), key=self.degree)
            depth = self.nodes[root, 3]
            if tip == root:
                is_artefact = span < 2 * np.pi * max(depth, path.rows[:, 3].max()) + SHORTEST_BRANCH_MM  # a pinhole
            elif self.degree(tip) == 1:
                beyond_wall = span - depth + 0.5 * self.nodes[tip, 3]
                is_artefact = self.degree(root) > 2 and beyond_wall < max(depth, SHORTEST_BRANCH_MM)  # a spur
            else:
                is_artefact = self.degree(tip) > 2 and span < max(
                    depth, self.nodes[tip, 3]
                )  # one junction, found twice
            if is_artefact:
                self._remove(path)
                if tip != root and self.degree(tip):
                    self._merge(tip, root)
                self._join_at(root)
                changed = True
        return changed

    def _merge(self, old: int, kept: int) -> None:
        self.nodes[kept] = self.nodes[[old, kept]].mean(axis=0)
        for path in list(dict.fromkeys(self.paths_at[old])):
            self._remove(path)
            start, end = (kept if node == old else node for node in (path.start, path.end))
            self._add(Path(start, end, path.rows))

    def _join_at(self, node: int) -> bool:
        """Make one path of the two that meet at a node which is no junction."""
        if self.degree(node) != 2 or self.paths_at[node][0] is self.paths_at[node][1]:
            return False
        first, second = (path.leaving(node) for path in self.paths_at[node])
        for path in list(self.paths_at[node]):
            self._remove(path)
        self._add(Path(first.end, second.end, np.vstack([first.rows[::-1], self.nodes[node], second.rows])))
        return True
