"""What the Bayesian sampler's kernels read and update."""

from typing import Annotated, NamedTuple

import numba
import numpy as np

from shrinkpath.kernels.compile import Ints, Matrix, Stack, Vector

Random = Annotated[np.random.Generator, numba.typeof(np.random.default_rng(0))]

# Under the Laplace prior λ² is exponential with this rate (Park and Casella).
RATE = 1.78


class Target(NamedTuple):
    """The posterior. The residual sum of squares is leftover + ‖response − columnsᵀβ‖²."""

    columns: Matrix  # one a row
    response: Vector
    leftover: float
    df: float
    squares: Vector  # of each column's norm
    products: Vector  # of each column with the response
    gram: Matrix  # empty in the wide form
    twins: Ints  # for the horseshoe: the column that each nearly repeats, or −1
    wide: bool  # factor a matrix of the rows' size, and not the columns'
    horseshoe: bool
    learns_lam: bool
    lam_steps: int  # Metropolis steps in an iteration


class Chain(NamedTuple):
    """A chain's state, which `advance` updates, and its scratch space."""

    lam: Vector  # one number
    step: Vector  # one number: the spread of proposals for log λ
    scales: Vector  # τ
    theta: Vector  # β / σ
    residual: Vector
    solution: Vector  # of the factored system
    scaled_columns: Matrix  # empty in the tall form
    signal: Matrix  # T XᵀX T, or X T² Xᵀ in the wide form, where T = diag(τ)
    factors: Stack  # of I + signal: at the current λ and the proposed one
    floors: Vector
    inverse: Matrix  # of I + signal; this and the rest serve `collapsed_sweep`
    images: Matrix  # a block of columns, each times the inverse
    inverse_update: Stack  # two factors, whose product is the block's change in the inverse
    signal_update: Stack  # likewise


class Record(NamedTuple):
    """Where iteration i goes: row i // thin. The last to write a row is the one that is kept."""

    values: Matrix  # β, then σ and λ
    thin: int
    tuning: bool
