"""Clusters of dependent rows, which an interval resamples whole."""

from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import NDArray

# A context value in at least this share of the rows, such as a system prompt, links no rows.
MAX_CONTEXT_SHARE = 0.8
# Factors are crossed if merging them leaves under this share of the coarsest one's clusters.
MIN_MERGED_SHARE = 0.75


def count_effective_clusters(sizes: NDArray[np.int64]) -> float:
    """Kish's effective count: the number of equal clusters that give a mean the same variance."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def encode_context(cells: Sequence[str]) -> NDArray[np.int64]:
    """A code for each row, equal where rows share a value. A blank value links no rows."""
    first_rows: dict[str, int] = {}
    values = [cell.strip() for cell in cells]
    codes = np.array(
        [first_rows.setdefault(value, row) if value else row for row, value in enumerate(values)],
        dtype=np.int64,
    )
    is_ubiquitous = np.bincount(codes)[codes] >= MAX_CONTEXT_SHARE * len(codes)
    return np.where(is_ubiquitous, np.arange(len(codes)), codes)


def find_clusters(
    groups: NDArray[np.int64], contexts: Sequence[NDArray[np.int64]]
) -> NDArray[np.int64]:
    """Cluster codes, as rows by factors.

    Nested or mostly disjoint factors merge into one. Crossed factors, such as every question with
    every persona, would merge into a single cluster, so they stay separate columns.
    """
    factors: list[NDArray[np.int64]] = []
    for codes in sorted([groups, *contexts], key=_count_clusters):
        for index, factor in enumerate(factors):
            merged = _merge_factors(factor, codes)
            if _count_clusters(merged) >= MIN_MERGED_SHARE * _count_clusters(factor):
                factors[index] = merged
                break
        else:
            if all(_links_clusters(codes, factor) for factor in factors):
                factors.append(codes)
    return np.column_stack(factors)


def _count_clusters(codes: NDArray[np.int64]) -> float:
    return count_effective_clusters(np.bincount(codes))


def _links_clusters(codes: NDArray[np.int64], factor: NDArray[np.int64]) -> bool:
    """Whether `codes` links more than a few rows that `factor` keeps apart."""
    _, cells = np.unique(codes * (factor.max() + 1) + factor, return_inverse=True)
    return _count_clusters(codes) < MIN_MERGED_SHARE * _count_clusters(cells)


def _merge_factors(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    """The connected components of rows that share a code in either factor."""
    offset = first.max() + 1
    node_count = offset + second.max() + 1
    edges = scipy.sparse.coo_array(
        (np.ones(len(first)), (first, offset + second)), shape=(node_count, node_count)
    )
    _, components = scipy.sparse.csgraph.connected_components(edges, directed=False)
    return np.asarray(components[first], dtype=np.int64)
