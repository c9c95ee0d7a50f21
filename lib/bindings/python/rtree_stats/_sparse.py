"""SciPy's sparse matrices as features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .errors import InvalidDataError

_COMPRESSED_TYPES = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}


def _rebuild(source: Any) -> Any:
    """Returns a validated CSR or CSC array, which may share the memory of `source`.

    SciPy caches whether a matrix is canonical, and its routines do not check their indices, so a
    matrix whose arrays were assigned to is constructed again first."""
    if source.format == "coo":
        return sparse.coo_array((source.data, (source.row, source.col)), source.shape).tocsr()
    if source.format not in _COMPRESSED_TYPES:
        return sparse.csr_array(source.tocsr())
    if np.any(np.diff(source.indptr) < 0):
        raise ValueError("indptr must be a non-decreasing sequence")
    arrays = source.data, source.indices, source.indptr
    matrix = _COMPRESSED_TYPES[source.format](arrays, source.shape)
    matrix.check_format(full_check=True)
    return matrix.tocsr() if matrix.format == "bsr" else matrix


class SparseFeatures:
    """A canonical CSR or CSC matrix of floats, with the part of an array's interface that this
    package uses on features. Repeated entries are summed, and `source` is not modified."""

    ndim = 2

    def __init__(self, source: Any) -> None:
        if source.ndim != 2:
            raise InvalidDataError(f"X must have 2 dimensions, got shape {source.shape}")
        if source.dtype.kind not in "biuf":
            raise InvalidDataError(f"a sparse X must have real numbers, got dtype {source.dtype}")
        try:
            matrix = _rebuild(source)
        except ValueError as error:
            raise InvalidDataError(f"X is a malformed {source.format} matrix: {error}") from None
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        value_type = np.float32 if matrix.dtype == np.float32 else np.float64
        matrix.data = np.require(matrix.data, value_type, ("C", "A"))
        matrix.indices = np.require(matrix.indices, None, ("C", "A"))
        matrix.indptr = np.require(matrix.indptr, matrix.indices.dtype, ("C", "A"))
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape
        self.nbytes: int = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.matrix.toarray(), dtype)

    def __getitem__(self, key: Any) -> Any:
        """Selects rows or columns. A single column is a dense vector."""
        if isinstance(key, tuple) and isinstance(key[1], int | np.integer):
            return self.matrix[:, [key[1]]].toarray()[key[0], 0]
        return SparseFeatures(self.matrix[key])

    def replace_columns(self, columns: Mapping[int, NDArray[Any]]) -> SparseFeatures:
        """Returns a copy with the dense `columns`, which are keyed by index."""
        if not columns:
            return self
        replacements = [sparse.csc_array(values[:, None]) for values in columns.values()]
        order = np.arange(self.shape[1])
        order[list(columns)] = self.shape[1] + np.arange(len(columns))
        return SparseFeatures(sparse.hstack([self.matrix.tocsc(), *replacements], "csc")[:, order])


def find_non_finite(x: NDArray[Any] | SparseFeatures) -> tuple[int, int] | None:
    """Returns the row and column of an element that is NaN or infinite, if there is one."""
    if np.isfinite(x.matrix.data if isinstance(x, SparseFeatures) else x).all():
        return None
    if isinstance(x, SparseFeatures):
        entries = x.matrix.tocoo()
        first = np.argmin(np.isfinite(entries.data))
        return int(entries.row[first]), int(entries.col[first])
    row, column = np.argwhere(~np.isfinite(x))[0]
    return int(row), int(column)
