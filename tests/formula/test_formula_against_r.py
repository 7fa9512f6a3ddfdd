"""Designs against R's model.matrix, as stored by r/model_matrices.R."""

import gzip
import json
import pickle

import numpy as np
import polars as pl
import pytest
from formula_tools import R_FOLDER, fit, matrix, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from shrinkpath.formula import assembly

EXPECTED = json.loads(gzip.decompress((R_FOLDER / "model_matrices.json.gz").read_bytes()))
each_formula = pytest.mark.parametrize("formula", (R_FOLDER / "formulas.txt").read_text().splitlines())


@each_formula
def test_design_response_and_offset_are_those_of_r(formula):
    frame, expected = fit(formula, sample()), EXPECTED[formula]
    assert_allclose(matrix(frame).T, expected["columns"], atol=1e-9)
    assert_allclose(frame.response, expected["response"], atol=1e-9)
    assert_allclose([] if frame.offset is None else frame.offset, expected["offset"], atol=1e-9)
    assert len(set(frame.encoder.names)) == len(frame.encoder.terms) == len(expected["columns"])


@each_formula
def test_sparse_storage_holds_the_same_design(formula, monkeypatch):
    monkeypatch.setattr(assembly, "_SMALL_DESIGN", 0)
    monkeypatch.setattr(assembly, "_DENSE_SHARE", 1.0)
    frame = fit(formula, sample())
    assert_allclose(matrix(frame).T, EXPECTED[formula]["columns"], atol=1e-9)
    for block in frame.columns.blocks:
        if sparse.issparse(block):
            assert isinstance(block, sparse.csc_array) and block.has_canonical_format
            assert block.indices.dtype == block.indptr.dtype == np.int32
        else:
            assert block.flags.forc and block.dtype == np.float64


@each_formula
def test_one_row_is_encoded_as_in_the_batch(formula):
    data = sample()
    frame = fit(formula, data)
    encoder = pickle.loads(pickle.dumps(frame.encoder))
    for place in (0, 5, -1):
        row = (np.arange(len(data)) if frame.kept is None else frame.kept)[place]
        alone = encoder.encode(data.iloc[[row], ::-1], response=True)
        assert_allclose(matrix(alone)[0], matrix(frame)[place], atol=1e-12)
        assert_allclose(alone.response.iloc[0], frame.response.iloc[place])
    assert matrix(encoder.encode(data.iloc[:0])).shape == (0, len(encoder.names))
    assert matrix(encoder.encode(dict.fromkeys(data))).shape[1] == len(encoder.names)


@each_formula
def test_polars_gives_what_pandas_gives(formula):
    ours = fit(formula, sample())
    theirs = fit(formula, pl.read_csv(R_FOLDER / "data.csv", null_values="NA"))
    assert theirs.encoder.names == ours.encoder.names
    assert_array_equal(matrix(theirs), matrix(ours))
