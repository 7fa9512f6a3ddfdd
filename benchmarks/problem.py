"""A problem and its solution, and how they travel between processes.

R and several Python environments read the same directory: `fields.json`, and one file of raw
float64 values in column order for each array.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

RELAXED_GAMMAS = [0, 0.25, 0.5, 0.75, 1]


@dataclass
class Problem:
    X: np.ndarray | sparse.csc_matrix
    y: np.ndarray  # Cox: columns (time, event). Multinomial: class numbers from 0.
    family: str
    task: str
    interface: str
    order: str
    l1_ratio: float
    group_size: int
    bound: float | None = None  # every coefficient lies within ±bound
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    factors: np.ndarray | None = None  # level numbers from 0, one column a factor
    folds: np.ndarray | None = None
    lambdas: np.ndarray | None = None

    def row_shares(self):
        """The weights, scaled to sum to 1."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights / weights.sum()

    def design(self):
        """X, followed by the treatment coding of each factor."""
        if self.factors is None:
            return self.X
        rows = np.arange(len(self.y))
        dummies = [
            sparse.csc_matrix((np.ones(len(rows)), (rows, levels)))[:, 1:] for levels in self.factors.T.astype(int)
        ]
        return sparse.hstack([sparse.csc_matrix(self.X), *dummies], format="csc")

    def predictors(self):
        """X and the factors as a data frame."""
        import pandas as pd

        frame = pd.DataFrame(self.X).add_prefix("x")
        if self.factors is not None:
            for number, levels in enumerate(self.factors.T.astype(int)):
                frame[f"f{number}"] = pd.Categorical(levels).rename_categories("level{:05d}".format)
        return frame


@dataclass
class Solution:
    lambdas: np.ndarray
    coefs: np.ndarray  # (1 + p, responses, lambdas); row 0 is the intercept, zero for Cox
    seconds: float = np.nan


def single_response(lambdas, intercepts, slopes):
    """A Solution from slopes with one column for each λ."""
    coefs = np.vstack([np.broadcast_to(intercepts, len(lambdas)), slopes])
    return Solution(np.asarray(lambdas), coefs[:, None, :])


def column_scales(X, shares):
    """Weighted standard deviations, with divisor n."""
    squares = X.power(2).T @ shares if sparse.issparse(X) else np.einsum("ij,ij,i->j", X, X, shares)
    return np.sqrt(np.maximum(squares - (X.T @ shares) ** 2, 0))


def save(record, directory: Path):
    directory.mkdir(exist_ok=True)
    fields = dict(vars(record))
    if sparse.issparse(fields.get("X")):
        X = fields.pop("X")
        fields.update(X_data=X.data, X_indices=X.indices, X_indptr=X.indptr)
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            np.asarray(value, float).ravel("F").tofile(directory / name)
            fields[name] = {"shape": value.shape}
    (directory / "fields.json").write_text(json.dumps(fields))


def load(record_type, directory: Path):
    fields = json.loads((directory / "fields.json").read_text())
    for name, value in fields.items():
        if isinstance(value, dict):
            fields[name] = np.fromfile(directory / name).reshape(value["shape"], order="F")
    if "X_data" in fields:
        data, indices, indptr = (fields.pop(f"X_{part}") for part in ("data", "indices", "indptr"))
        shape = len(fields["y"]), len(indptr) - 1
        fields["X"] = sparse.csc_matrix((data, indices.astype(np.int32), indptr.astype(np.int32)), shape)
    return record_type(**fields)
