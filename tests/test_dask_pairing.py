"""Columns taken apart from one Dask frame stay paired row by row, however the frame was made."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shrinkpath import DataError, Lasso

pytestmark = pytest.mark.filterwarnings("ignore:Dropped:shrinkpath.DataWarning")
LAMBDAS = [0.1, 0.01]
N = 240


def table(seed=0):
    """Only `gap` has missing values."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(N, 4)), columns=["u", "v", "gap", "o"])
    frame["y"] = 2 * frame.u - frame.gap + frame.o + random.normal(size=N)
    frame.loc[random.random(N) < 0.1, "gap"] = np.nan
    return frame.assign(id=random.permutation(N), w=random.uniform(0, 2, N), fold=random.integers(3, size=N))


def joined(frame, folder=None):
    left = dd.from_pandas(frame[["id", "u", "gap", "w"]], npartitions=3)
    right = dd.from_pandas(frame.drop(columns=["u", "gap", "w"]).sample(frac=1, random_state=0), 3, sort=False)
    return left.merge(right, on="id", broadcast=False)


def parquet(frame, folder):
    dd.from_pandas(frame, npartitions=4).to_parquet(folder, write_index=False)
    return dd.read_parquet(folder)


def filtered(frame, folder):
    data = joined(pd.concat([frame, frame.assign(id=frame.id + N, y=0.0)], ignore_index=True))
    return data[data.id < N]


def in_changing_order(data):
    random = np.random.default_rng(0)
    return data.map_partitions(lambda rows: rows.iloc[random.permutation(len(rows))])


SOURCES = {
    "join": joined,
    "parquet": parquet,
    "filter": filtered,
    "shuffle": lambda frame, folder: parquet(frame, folder).shuffle("id", ignore_index=True),
    "set_index": lambda frame, folder: joined(frame.assign(key=frame.id // 20)).set_index("key"),
    "sort": lambda frame, folder: dd.from_pandas(frame, npartitions=3).sort_values("fold"),
}


def assert_as_in_memory(data, frame):
    def models(rows):
        options = {"weights": rows.w * 2, "offset": rows.o, "tol": 1e-9}
        yield Lasso.from_arrays(rows[["u", "v"]], rows.y, **options)
        yield Lasso("y ~ u + gap", rows[["y", "u", "gap"]], **options)
        yield Lasso("y ~ u + gap", rows[["y", "u", "gap"]], tol=1e-9)

    for ours, theirs in zip(models(data), models(frame), strict=True):
        found, expected = ours.cv(data.fold, lambdas=LAMBDAS), theirs.cv(frame.fold, lambdas=LAMBDAS)
        assert_allclose(found.path.coefs, expected.path.coefs, atol=1e-7)
        assert_allclose(found.table, expected.table, rtol=1e-6)

    fit = next(models(frame)).fit(0.01)
    predictions = fit.predict(data[["u", "v"]], offset=data.o).compute()
    assert_allclose(np.sort(predictions), np.sort(fit.predict(frame, offset=frame.o)))


@pytest.mark.parametrize(("seed", "source"), list(enumerate(SOURCES)))
def test_every_source_gives_the_in_memory_fit_and_scores(seed, source, tmp_path):
    frame = table(seed)
    assert_as_in_memory(SOURCES[source](frame, tmp_path), frame)


def test_counted_folds_do_not_depend_on_the_order_of_shuffled_rows():
    model = Lasso("y ~ u + gap", in_changing_order(joined(table())))
    first, again = (model.cv(4, seed=1, lambdas=LAMBDAS) for _ in range(2))
    assert_allclose(first.table, again.table, rtol=1e-9)
    # These come from two more reads, so they agree only if each deals the same folds.
    assert_allclose(*(np.sort(result.out_of_fold().compute()) for result in (first, again)))


def assert_separate_shuffles_are_refused(data, frame):
    with pytest.raises(DataError, match="cannot be paired"):
        Lasso.from_arrays(data[["u", "v"]].to_dask_array(), data.y.to_dask_array())
    with pytest.raises(DataError, match="cannot be paired"):
        Lasso("y ~ u", data, weights=frame.w.to_numpy()).path()


def test_separate_shuffles_are_refused():
    assert_separate_shuffles_are_refused(joined(table()), table())


def test_counted_folds_are_refused_where_rows_move_between_partitions():
    data = in_changing_order(joined(table()))
    model = Lasso("y ~ u", data.repartition(npartitions=6))
    with pytest.raises(DataError, match="Give folds as a column name"):
        model.cv(3)
    assert_allclose(model.cv("fold").table, Lasso("y ~ u", table()).cv("fold").table, rtol=1e-6)


def test_unrelated_collections_are_paired_only_where_that_is_safe():
    frame = table()
    expected = Lasso.from_arrays(frame[["u", "v"]], frame.y).fit(0).coef
    lazy = dd.from_pandas(frame, npartitions=3)
    X = lazy[["u", "v"]]
    keyed = [lazy[["id", *names]].set_index("id", divisions=[0, 100, N]) for names in (["u", "v"], ["y"])]
    relabelled = dd.from_pandas(frame.y.set_axis(frame.id + 1), npartitions=3, sort=False)
    for data, y in [
        (X, frame.y),
        (X, frame.y.tolist()),
        (X, relabelled.reset_index(drop=True)),
        (keyed[0], keyed[1].y),
        (keyed[0], frame.sort_values("id").y.to_numpy()),
    ]:
        assert_allclose(Lasso.from_arrays(data, y).fit(0).coef, expected)
    for data, y, cause in [
        (X, dd.from_pandas(frame.y, npartitions=2), "2 partitions"),
        (X, lazy.y[lazy.u > 0], "rows, but the data has"),
        (X, relabelled, "different index labels"),
        (X, frame.y[::-1], "index labels"),
        (joined(frame)[["u"]], joined(frame.assign(extra=1)).y, "cannot be paired"),
    ]:
        with pytest.raises(DataError, match=cause):
            Lasso.from_arrays(data, y)
