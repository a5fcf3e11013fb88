"""Paths, frequency bands and bases of a packet tree. Paths are those of PyWavelets."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import product

from klgui.core.packets.nodes import FrequencyBand, PacketNode
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

PATH_LETTERS = {1: "ad", 2: "ahvd"}
# Whether a letter is the high-pass half along each axis.
HIGH_PASS_BY_LETTER: dict[int, dict[str, tuple[int, ...]]] = {
    1: {"a": (0,), "d": (1,)},
    2: {"a": (0, 0), "h": (1, 0), "v": (0, 1), "d": (1, 1)},
}


@cache
def list_node_paths(ndim: int, levels: int) -> tuple[str, ...]:
    """List the paths of all nodes in index order: level by level."""
    return tuple(
        "".join(letters) for level in range(levels + 1) for letters in product(PATH_LETTERS[ndim], repeat=level)
    )


def list_child_paths(path: str, ndim: int) -> list[str]:
    """List the paths of the children of a node."""
    return [path + letter for letter in PATH_LETTERS[ndim]]


def compute_frequency_band(path: str, ndim: int) -> FrequencyBand:
    """Compute a node's band. Decimation mirrors a high-pass half, so frequency order is the path's Gray decoding."""
    band_indices = [0] * ndim
    for letter in path:
        high_pass_bits = HIGH_PASS_BY_LETTER[ndim][letter]
        band_indices = [
            2 * index + (high ^ index % 2) for index, high in zip(band_indices, high_pass_bits, strict=True)
        ]
    width = 0.5 / 2 ** len(path)
    return tuple((index * width, (index + 1) * width) for index in band_indices)


def describe_band(band: FrequencyBand) -> str:
    """Return the title of a node with this frequency band."""
    if all(low == 0 for low, _ in band):
        return tr("smooth part")
    if len(band) == 1:
        return tr("detail")
    vertical, horizontal = (low + high for low, high in band)
    if vertical > 2 * horizontal:
        return tr("horizontal edges")
    return tr("vertical edges") if horizontal > 2 * vertical else tr("diagonal detail")


@cache
def list_packet_nodes(ndim: int, levels: int) -> tuple[PacketNode, ...]:
    """List the descriptions of all nodes, in index order."""
    root_title = tr("whole signal") if ndim == 1 else tr("whole image")
    root = PacketNode("", None, root_title, compute_frequency_band("", ndim))
    bands = {path: compute_frequency_band(path, ndim) for path in list_node_paths(ndim, levels)[1:]}
    return (root, *(PacketNode(path, path[:-1], describe_band(band), band) for path, band in bands.items()))


def select_best_basis(scores: Mapping[str, float]) -> tuple[str, ...]:
    """Select a basis greedily: take the best node, exclude its ancestors and descendants, and repeat.

    Parameters
    ----------
    scores : mapping of str to float
        The score of each node, by path. Ties go to the earlier entry.

    Returns
    -------
    tuple of str
        The paths of the basis, in the order of `scores`.
    """
    basis_paths = set(iter_basis_picks(scores))
    return tuple(path for path in scores if path in basis_paths)


def iter_basis_picks(scores: Mapping[str, float]) -> Iterator[str]:
    """Yield the paths of `select_best_basis` in the order in which the search takes them."""
    basis_paths: set[str] = set()
    excluded_ancestors: set[str] = set()
    for path in sorted(scores, key=lambda path: -scores[path]):
        ancestors = [path[:length] for length in range(len(path))]
        if path not in excluded_ancestors and basis_paths.isdisjoint(ancestors):
            basis_paths.add(path)
            excluded_ancestors.update(ancestors)
            yield path


def insert_basis_node(basis: Iterable[str], path: str, ndim: int) -> tuple[str, ...]:
    """Return the closest basis that contains `path`: its descendants are merged, or its ancestors split."""
    paths = [node for node in basis if not node.startswith(path)]
    for ancestor in [node for node in paths if path.startswith(node)]:
        paths.remove(ancestor)
        for length in range(len(ancestor), len(path)):
            paths += [child for child in list_child_paths(path[:length], ndim) if not path.startswith(child)]
    return tuple(sorted([*paths, path], key=lambda node: (len(node), node)))


def check_basis(basis: tuple[str, ...], ndim: int, levels: int) -> None:
    """Raise InputError unless the nodes exist and cover the sample exactly once."""
    valid_paths, letters = set(list_node_paths(ndim, levels)), PATH_LETTERS[ndim]
    for path in basis:
        if path not in valid_paths:
            raise InputError(
                "basis: {path!r} is not a node of this tree. A path is up to {levels} of the letters {letters}.",
                code="basis_unknown_node",
                path=path,
                levels=levels,
                letters=letters,
            )
    leaf_count = sum(len(letters) ** (levels - len(path)) for path in basis)
    if leaf_count != len(letters) ** levels or len(select_best_basis(dict.fromkeys(basis, 0.0))) != len(basis):
        raise InputError(
            "basis: the nodes must cover the sample exactly once, with no gap and no overlap.",
            code="basis_not_a_partition",
        )
