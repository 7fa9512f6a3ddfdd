"""The kinds of storage that a design's blocks can have."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from shrinkpath.design.dense import Dense
from shrinkpath.design.sparse import Sparse
from shrinkpath.design.steps import Steps

Block = Dense | Sparse | Steps
# What a block is made from. A design has at most one Steps.
Stored: TypeAlias = np.ndarray | sparse.csc_array | Steps


def as_block(matrix: Stored) -> Block:
    if isinstance(matrix, Steps):
        return matrix
    return Dense.of(matrix) if isinstance(matrix, np.ndarray) else Sparse.of(matrix)


def as_sparse(block: Block) -> Sparse:
    if isinstance(block, Steps):
        return Sparse.of(block.to_scipy())
    return Sparse.full(block.matrix) if isinstance(block, Dense) else block
