"""The Merkle tree of RFC 9162, section 2.1, built as a stream."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

Span = tuple[int, int]  # the leaves from start up to, but not including, stop


def leaf_hash(entry: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def subtrees(start: int, stop: int) -> Iterator[Span]:
    """Gives the fewest complete subtrees that cover a span, from the left."""
    while start < stop:
        width = 1 << ((stop - start).bit_length() - 1)
        width = min(width, start & -start or width)
        yield start, start + width
        start += width


def _join(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return hashlib.sha256().digest()
    joined = hashes[-1]
    for left in reversed(hashes[:-1]):
        joined = node_hash(left, joined)
    return joined


class Tree:
    """Holds its right edge, and the hashes of the spans that it was told to keep."""

    def __init__(self, keep: Iterable[Span] = ()) -> None:
        self.size = 0
        self._edge: list[bytes] = []
        self._kept = {part: b"" for span in keep for part in subtrees(*span)}

    def add(self, hashed: bytes, width: int = 1) -> None:
        """Appends a leaf's hash, or that of a complete subtree of `width` leaves."""
        if width < 1 or width & (width - 1) or self.size % width:
            raise ValueError(f"no subtree of {width} leaves starts at leaf {self.size}")
        self.size += width
        while True:
            if (span := (self.size - width, self.size)) in self._kept:
                self._kept[span] = hashed
            if self.size % (2 * width):
                break
            hashed, width = node_hash(self._edge.pop(), hashed), 2 * width
        self._edge.append(hashed)

    @property
    def root(self) -> bytes:
        return _join(self._edge)

    def hash_of(self, span: Span) -> bytes:
        """Gives the hash of a kept span that is a node of the tree."""
        return _join([self._kept[part] for part in subtrees(*span)])


def _descend(leaf: int, size: int) -> Iterator[tuple[Span, Span]]:
    """Walks from the root down to a leaf, and gives each node on the way with its sibling."""
    start, stop = 0, size
    while stop - start > 1:
        split = start + (1 << ((stop - start - 1).bit_length() - 1))
        left, right = (start, split), (split, stop)
        node, sibling = (left, right) if leaf < split else (right, left)
        yield node, sibling
        start, stop = node


def inclusion_spans(leaf: int, size: int) -> list[Span]:
    """Gives the nodes whose hashes prove that a leaf is in a tree."""
    return [sibling for _, sibling in _descend(leaf, size)][::-1]


def consistency_spans(earlier: int, size: int) -> list[Span]:
    """Gives the nodes whose hashes prove that a tree begins with its first `earlier` leaves."""
    spans: list[Span] = []
    for node, sibling in _descend(earlier - 1, size) if 0 < earlier < size else ():
        spans.append(sibling)
        if node[1] == earlier:
            spans += [node] if node[0] else []  # the earlier root itself is known to the verifier
            break
    return spans[::-1]


def proves_inclusion(proof: Sequence[bytes], leaf: int, hashed: bytes, size: int, root: bytes) -> bool:
    spans = inclusion_spans(leaf, size)
    if not 0 <= leaf < size or len(proof) != len(spans):
        return False
    for (start, _), sibling in zip(spans, proof, strict=True):
        hashed = node_hash(sibling, hashed) if start < leaf else node_hash(hashed, sibling)
    return hashed == root


def proves_consistency(proof: Sequence[bytes], earlier: int, earlier_root: bytes, size: int, root: bytes) -> bool:
    spans = consistency_spans(earlier, size)
    if not 0 <= earlier <= size or len(proof) != len(spans):
        return False
    if earlier == 0:
        return earlier_root == _join([])
    old = new = earlier_root
    for (start, stop), hashed in zip(spans, proof, strict=True):
        if stop == earlier:
            old = new = hashed
        elif start < earlier:
            old, new = node_hash(hashed, old), node_hash(hashed, new)
        else:
            new = node_hash(new, hashed)
    return (old, new) == (earlier_root, root)
