"""The same values give the same design and classes in pandas, polars and Arrow."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formula_tools import design, fit, matrix
from numpy.testing import assert_allclose

from shrinkpath import DataError, Lasso
from shrinkpath.formula import as_categorical

ZONE = "America/New_York"
ORDER = ["low", "mid", "high"]


def libraries(seed, n=40):
    """One set of values, with gaps, built from Python objects in each library."""
    random = np.random.default_rng(seed)

    def draw(make, most=1000):
        return [None if random.random() < 0.04 else make(int(k)) for k in random.integers(most, size=n)]

    start = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    columns = {
        "y": (draw(float), "float64", pl.Float64, pa.float64()),
        "count": (draw(int), "Int16", pl.Int16, pa.int16()),
        "flag": (draw(bool, 2), "boolean", pl.Boolean, pa.bool_()),
        "price": (draw(lambda k: Decimal(k) / 100), object, pl.Decimal(6, 2), pa.decimal128(6, 2)),
        "day": (draw(lambda k: start.date() + datetime.timedelta(k)), object, pl.Date, pa.date32()),
        "stamp": (
            draw(lambda k: start + datetime.timedelta(hours=k)),
            f"datetime64[ns, {ZONE}]",
            pl.Datetime("us", ZONE),
            pa.timestamp("ms", ZONE),
        ),
        "stay": (draw(lambda k: datetime.timedelta(hours=k)), "timedelta64[ns]", pl.Duration("ms"), pa.duration("s")),
        "text": (draw(["b", "A", "c"].__getitem__, 3), object, pl.String, pa.large_string()),
        "kind": (draw(["z", "x", "y"].__getitem__, 3), "category", pl.Categorical, pa.dictionary(pa.int8(), pa.utf8())),
        "grade": (draw(ORDER.__getitem__, 3), pd.CategoricalDtype(ORDER, ordered=True), pl.Enum(ORDER), pa.utf8()),
    }
    frame = pd.DataFrame({name: pd.Series(x, dtype=dtype) for name, (x, dtype, _, _) in columns.items()})
    polars = pl.DataFrame({name: pl.Series(x, dtype=dtype) for name, (x, _, dtype, _) in columns.items()})
    arrays = {name: pa.array(x, dtype) for name, (x, _, _, dtype) in columns.items()}
    codes = pa.array([ORDER.index(x) if x else None for x in columns["grade"][0]], pa.int8())
    arrays["grade"] = pa.DictionaryArray.from_arrays(codes, ORDER, ordered=True)
    table = pa.table(arrays)
    others = [polars, table, pa.record_batch(arrays), table.to_pandas(types_mapper=pd.ArrowDtype), polars.to_dict()]
    return frame, [*others, pa.Table.from_pandas(frame, preserve_index=True)]


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("seed", range(3))
def test_every_library_gives_the_same_design(seed, missing):
    frame, others = libraries(seed)
    formula = "y ~ . + stamp.dt.hour + flag:grade + log1p(price)"
    expected = fit(formula, frame, missing=missing)
    assert {"grade[T.mid]", "grade[T.high]", "kind[T.z]", "text[T.b]"} <= set(expected.encoder.names)
    for other in others:
        found = fit(formula, other, missing=missing)
        assert found.encoder.names == expected.encoder.names
        assert_allclose(matrix(found), matrix(expected), rtol=1e-13)
        assert_allclose(matrix(expected.encoder.encode(other, response=True)), matrix(expected), rtol=1e-13)


def test_a_categorical_keeps_its_order_through_arrow():
    frame = pd.DataFrame({"y": range(3), "g": pd.Categorical([10, 2, 5], [5, 10, 2])})
    assert design("y ~ g", pa.Table.from_pandas(frame)) == {"g[T.10]": [1, 0, 0], "g[T.2]": [0, 1, 0]}


@pytest.mark.parametrize("value", [{"a": 1}, [1, 2], b"\x00"], ids=["struct", "list", "binary"])
@pytest.mark.parametrize(
    "make",
    [pd.DataFrame, pl.DataFrame, pa.table, lambda x: pa.table(x).to_pandas(types_mapper=pd.ArrowDtype)],
    ids=["pandas", "polars", "arrow", "arrow-backed"],
)
def test_a_nested_column_matters_only_if_it_is_read(make, value):
    data = make({"y": [1, 2], "x": [3, 4], "raw data": [None, value]})
    with pytest.raises(DataError, match=r"lists, structs or bytes.*\. - `raw data`"):
        fit("y ~ .", data)
    assert design("y ~ x", data) == design("y ~ . - `raw data`", data) == {"x": [3, 4]}


TEXT = [list, np.array, pd.Series, pl.Series, pa.array, lambda y: pa.chunked_array([y]), lambda y: np.array(y)[:, None]]
TEXT += [lambda y: pl.DataFrame({"y": y}), lambda y: pd.Series(y, dtype=pd.ArrowDtype(pa.string()))]
ORDERED = [
    lambda y, levels: pd.Categorical(y, levels),
    lambda y, levels: pl.Series(y, dtype=pl.Enum(levels)),
    lambda y, levels: pa.array(pd.Categorical(y, levels, ordered=True)),
]


@pytest.mark.parametrize(("family", "levels"), [("binomial", ["normal", "Tumor"]), ("multinomial", ["a", "B", "c"])])
def test_arrays_and_formulas_agree_on_the_classes(family, levels):
    random = np.random.default_rng(0)
    x = random.normal(size=60)
    y = [levels[k] for k in np.argsort(np.argsort(x + random.normal(size=60))) * len(levels) // 60]
    given = [(make(y), y) for make in TEXT]
    given += [(make(y, levels[::-1]), pd.Categorical(y, levels[::-1])) for make in ORDERED]
    for vector, column in given:
        assert as_categorical(vector).categories.tolist() == (levels if column is y else levels[::-1])
        expected = Lasso("y ~ x", {"y": column, "x": x}, family=family).fit(at=0.02).coef
        assert_allclose(Lasso.from_arrays(x, vector, family=family).fit(at=0.02).coef, expected)


def test_partitions_agree_on_the_classes():
    dd = pytest.importorskip("dask.dataframe")
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5.0], "y": ["normal", "normal", "Tumor", "normal", "Tumor", "Tumor"]})
    parts = dd.from_pandas(data, npartitions=2)
    assert Lasso.from_arrays(parts[["x"]], parts["y"], family="binomial").fit(at=0.02).coef["x"] > 0


@pytest.mark.parametrize("y", [[0, 1], [True, None], np.array([0.5, 1], object), pl.Series([1]), np.full((2, 2), "a")])
def test_other_responses_are_not_categorical(y):
    assert as_categorical(y) is None


def test_a_gap_among_text_labels_is_no_class():
    assert as_categorical(["b", np.nan, "A"]).codes.tolist() == [1, -1, 0]
