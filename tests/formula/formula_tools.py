"""Shortcuts shared by the formula tests."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkpath.formula import build

R_FOLDER = Path(__file__).parent / "r"


def sample():
    return pd.read_csv(R_FOLDER / "data.csv")


def fit(formula, data, context=None, **options):
    return build(formula, data, context=context or {}, **{"missing": "drop", **options})


def matrix(frame):
    """The design as one dense array."""
    columns = frame.columns
    stacked = np.hstack([block.toarray() if sparse.issparse(block) else block for block in columns.blocks])
    return stacked if columns.order is None else stacked[:, columns.order]


def design(formula, data, context=None, **options):
    """The design as a dict of lists, by column name."""
    frame = fit(formula, data, context, **options)
    return dict(zip(frame.encoder.names, matrix(frame).T.tolist(), strict=True))
