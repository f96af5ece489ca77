"""The streaming tree against RFC 9162's recursive definitions (2.1.1, 2.1.3.1 and 2.1.4.1)."""

from functools import cache
from hashlib import sha256

import pytest

from onrecord.domain import merkle

ENTRIES = tuple(b"entry %d" % number for number in range(200))


def split(n):
    k = 1
    while k * 2 < n:
        k *= 2
    return k


@cache
def mth(d):
    if len(d) <= 1:
        return sha256(b"\x00" + d[0] if d else b"").digest()
    k = split(len(d))
    return sha256(b"\x01" + mth(d[:k]) + mth(d[k:])).digest()


def path(m, d):
    if len(d) == 1:
        return []
    k = split(len(d))
    return [*path(m, d[:k]), mth(d[k:])] if m < k else [*path(m - k, d[k:]), mth(d[:k])]


def subproof(m, d, b):
    if m == len(d):
        return [] if b else [mth(d)]
    k = split(len(d))
    return [*subproof(m, d[:k], b), mth(d[k:])] if m <= k else [*subproof(m - k, d[k:], False), mth(d[:k])]


def built(entries, keep=()):
    tree = merkle.Tree(keep)
    for entry in entries:
        tree.add(merkle.leaf_hash(entry))
    return tree


def spoiled(proof):
    yield [*proof, bytes(32)]
    for at in range(len(proof)):
        yield proof[:at] + proof[at + 1 :]
        yield [*proof[:at], bytes(32), *proof[at + 1 :]]


def test_roots_and_proofs_agree_with_the_rfc_at_every_size_to_200():
    for size in range(201):
        entries = ENTRIES[:size]
        paths = [merkle.inclusion_spans(leaf, size) for leaf in range(size)]
        proofs = {old: merkle.consistency_spans(old, size) for old in range(1, size + 1)}
        tree = built(entries, {span for spans in (*paths, *proofs.values()) for span in spans})
        assert tree.root == mth(entries)
        for leaf, spans in enumerate(paths):
            proof = [tree.hash_of(span) for span in spans]
            assert proof == path(leaf, entries)
            assert merkle.proves_inclusion(proof, leaf, merkle.leaf_hash(entries[leaf]), size, tree.root)
        for old, spans in proofs.items():
            proof = [tree.hash_of(span) for span in spans]
            assert proof == subproof(old, entries, True)
            assert merkle.proves_consistency(proof, old, mth(entries[:old]), size, tree.root)


def test_no_other_proof_passes():
    for size in range(1, 34):
        entries, root = ENTRIES[:size], mth(ENTRIES[:size])
        for leaf in range(size):
            proof, hashed = path(leaf, entries), merkle.leaf_hash(entries[leaf])
            assert not any(merkle.proves_inclusion(bad, leaf, hashed, size, root) for bad in spoiled(proof))
            assert not any(merkle.proves_inclusion(proof, at, hashed, size, root) for at in (leaf - 1, leaf + 1))
            old = leaf + 1
            proof, old_root = subproof(old, entries, True), mth(entries[:old])
            assert not any(merkle.proves_consistency(bad, old, old_root, size, root) for bad in spoiled(proof))
            assert not merkle.proves_consistency(proof, old, mth(ENTRIES[1 : old + 1]), size, root)
        assert not merkle.proves_consistency([], size + 1, root, size, root)


def test_subtrees_stand_for_their_leaves():
    for leaf in range(45):
        tree = merkle.Tree()
        for start, stop in (*merkle.subtrees(0, leaf), (leaf, leaf + 1), *merkle.subtrees(leaf + 1, 45)):
            tree.add(mth(ENTRIES[start:stop]), stop - start)
        assert tree.root == mth(ENTRIES[:45])


@pytest.mark.parametrize("width", [0, -1, 2, 3])
def test_a_subtree_must_be_complete_and_aligned(width):
    with pytest.raises(ValueError, match="no subtree"):
        built(ENTRIES[:3]).add(bytes(32), width)
