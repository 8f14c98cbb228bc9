"""Stored fingerprints as arrays, and their similarity. Nothing here needs RDKit."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import types
from numba.extending import intrinsic

from atlas.jit import kernel

FINGERPRINT_BYTES = 256
FINGERPRINT_BITS = 8 * FINGERPRINT_BYTES


def fingerprint_words(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A column of fingerprints as a uint64 matrix, one row each."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    fixed = column.cast(pa.binary(FINGERPRINT_BYTES))
    words = np.frombuffer(
        fixed.buffers()[1] or b"", np.uint64, len(fixed) * FINGERPRINT_BYTES // 8, fixed.offset * FINGERPRINT_BYTES
    )
    return words.reshape(-1, FINGERPRINT_BYTES // 8).copy()


def unpack_bits(words: np.ndarray) -> np.ndarray:
    """A 0 or 1 for each bit. Bit `i` is bit `i % 8`, from the least significant, of byte `i // 8`."""
    return np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little")


@intrinsic
def _count_bits(typing_context, word):  # type: ignore[no-untyped-def]
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@kernel
def count_shared(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> int:
    shared = 0
    for word in range(FINGERPRINT_BYTES // 8):
        shared += _count_bits(left[left_row, word] & right[right_row, word])
    return shared


@kernel
def tanimoto(left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    """The similarity of `left[left_rows[i]]` and `right[right_rows[i]]` for each `i`."""
    similarities = np.empty(len(left_rows), np.float32)
    for pair in range(len(left_rows)):
        a, b = left[left_rows[pair]], right[right_rows[pair]]
        both = either = 0
        for word in range(len(a)):  # with a constant length the loop is unrolled, and not vectorised
            both += _count_bits(a[word] & b[word])
            either += _count_bits(a[word] | b[word])
        similarities[pair] = both / max(either, 1)
    return similarities


@kernel
def sum_over_bits(words: np.ndarray, rows: np.ndarray, values: np.ndarray, value_rows: np.ndarray) -> np.ndarray:
    """For each `i`, the sum of `values[value_rows[i], bit]` over the bits that `words[rows[i]]` has."""
    sums = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        total = 0.0
        for place in range(FINGERPRINT_BYTES // 8):
            word = words[rows[pair], place]
            while word:
                below = word - np.uint64(1)
                total += values[value_rows[pair], 64 * place + _count_bits(below & ~word)]
                word &= below
        sums[pair] = total
    return sums


class BitMatrix(NamedTuple):
    """Fingerprints as the rows of a matrix of ones and zeros. Its products skip the zeros."""

    words: np.ndarray

    def __matmul__(self, matrix: np.ndarray) -> np.ndarray:
        product = np.zeros((len(self.words), matrix.shape[1]), np.float32)
        _add_rows(self.words, matrix, product)
        return product


@kernel
def _add_rows(words: np.ndarray, matrix: np.ndarray, product: np.ndarray) -> None:
    for row in range(len(words)):
        for place in range(FINGERPRINT_BYTES // 8):
            word = words[row, place]
            while word:
                below = word - np.uint64(1)
                bit = 64 * place + _count_bits(below & ~word)
                for column in range(matrix.shape[1]):
                    product[row, column] += matrix[bit, column]
                word &= below
