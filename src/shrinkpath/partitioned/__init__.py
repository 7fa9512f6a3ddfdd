"""Data larger than memory: partitions send sums to the same solver. The only importer of Dask."""

from shrinkpath.partitioned.folds import make_folds
from shrinkpath.partitioned.loading import from_arrays, from_formula

__all__ = ["from_arrays", "from_formula", "make_folds"]
