"""Dask collections on worker processes give the in-memory results, in few reads."""

import os
import signal
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import test_dask_pairing as pairing
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from simulate import dataset

from shrinkpath import AdaptiveLasso, DataError, DataWarning, ElasticNet, Lars, Lasso, Ridge, SqrtLasso

CUTS = [0, 0, 150, 151, 151, 400, 600]  # two partitions are empty, and one has a single row
FORMULA = "y ~ scale(x0) + x1 * g + x2 + x3"


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


def table(family="gaussian", n=600, p=4):
    X, y = dataset(family, n, p, correlation=0.5)
    random = np.random.default_rng(1)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, g=random.choice(["a", "b"], n))
    frame.loc[n - 30 :, "g"] = "last"
    return frame.assign(w=random.uniform(0, 2, n), o=random.normal(0, 0.3, n), fold=random.integers(3, size=n))


def partitioned(frame, cuts=CUTS, on_read=lambda number: None):
    def read(number):
        on_read(number)
        return frame.iloc[cuts[number] : cuts[number + 1]]

    return dd.from_map(read, range(len(cuts) - 1), meta=frame.iloc[:0])


class Reads:
    """Counts the reads of the last partition, in a file that the workers share."""

    def __init__(self, folder, last):
        self.file, self.last = Path(folder, "reads"), last
        self.file.touch()

    def __call__(self, number):
        if number == self.last:
            with self.file.open("a") as log:
                log.write(".")

    def since_last_asked(self):
        count = len(self.file.read_text())
        self.file.write_text("")
        return count


def assert_same_path(ours, theirs, atol=1e-7):
    assert ours.coefs.index.equals(theirs.coefs.index)
    assert_allclose(ours.lambdas, theirs.lambdas, rtol=1e-8)
    assert_allclose(ours.coefs, theirs.coefs, atol=atol)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
def test_frames_give_the_in_memory_path(family):
    frame = table(family).sort_values("y", ignore_index=True)  # so that partitions hold one class
    frame.loc[150, "w"], frame.loc[[3, 420], "x2"] = 0, np.nan
    options = {"family": family, "weights": "w", "tol": 1e-7}
    options |= {"offset": "o"} if family != "multinomial" else {}
    with pytest.warns(DataWarning, match="Dropped 2 of 600"):
        ours, theirs = (ElasticNet(FORMULA, data, **options) for data in (partitioned(frame), frame))
    assert_same_path(*(model.path(n_lambdas=4, min_ratio=0.2) for model in (ours, theirs)), atol=1e-5)


@pytest.mark.parametrize("metric", ["mse", "rmse", "mae", "r2"])
def test_a_fold_column_gives_the_in_memory_cross_validation(metric):
    frame = table()
    ours, theirs = (
        Lasso("y ~ .", data, weights="w", offset="o").cv("fold", metric=metric) for data in (partitioned(frame), frame)
    )
    assert "g[T.last]" in ours.path.coefs.index
    assert_same_path(ours.path, theirs.path)
    pd.testing.assert_frame_equal(ours.table, theirs.table, rtol=1e-7)
    if metric == "mse":
        pd.testing.assert_series_equal(ours.out_of_fold().compute(), theirs.out_of_fold(), check_names=False)


def test_arrays_give_the_in_memory_logistic_cross_validation():
    X, y = dataset("binomial", 300, 4)
    y, weights, folds = np.where(y, "yes", "no"), np.linspace(0, 2, 300), np.arange(300) % 2
    lazy = da.from_array(X, ((100, 0, 200), 3)), da.from_array(y, 70), da.from_array(folds, 110)
    ours, theirs = (
        Lasso.from_arrays(X, y, family="binomial", weights=weights, tol=1e-7).cv(folds, lambdas=[0.05, 0.03])
        for X, y, folds in (lazy, (X, y, folds))
    )
    pd.testing.assert_frame_equal(ours.table, theirs.table, rtol=1e-5)
    assert_allclose(ours.out_of_fold(None).compute(), theirs.out_of_fold(None), atol=1e-5)
    assert (ours.at().predict(lazy[0], "class").compute() == theirs.at().predict(X, "class")).all()


def test_arrays_of_unknown_length_and_several_responses():
    frame = table()
    lazy, names = partitioned(frame), (["x0", "x1", "x2"], ["y", "x3"])
    ours = Lasso.from_arrays(*(lazy[name].to_dask_array() for name in names), family="mgaussian")
    theirs = Lasso.from_arrays(*(frame[name].to_numpy() for name in names), family="mgaussian")
    assert_same_path(ours.path(), theirs.path(), atol=1e-4)


@pytest.mark.parametrize("model", [Ridge, AdaptiveLasso, SqrtLasso, Lars])
def test_the_relatives_work_on_partitions(model):
    frame = table()
    ours, theirs = (model(FORMULA, data).cv("fold").table for data in (partitioned(frame), frame))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5)


def test_an_unpenalised_logistic_fit():
    frame = table("binomial")
    ours, theirs = (Lasso(FORMULA, x, family="binomial").fit(0) for x in (partitioned(frame), frame))
    assert_allclose(ours.coef, theirs.coef, atol=1e-6)


def test_gaussian_cross_validation_reads_once_after_the_schema(tmp_path):
    reads = Reads(tmp_path, 5)
    model = Lasso(FORMULA, partitioned(table(), on_read=reads))
    assert reads.since_last_asked() == 1
    result = model.cv(10)
    assert result.at("1se").nonzero > 0 and len(model.path().table) > 20
    assert reads.since_last_asked() == 1


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_glm_path_takes_at_most_sixty_reads(family, tmp_path):
    frame, reads = table(family, 3000, 30).drop(columns=["w", "fold"]), Reads(tmp_path, 1)
    options = {"family": family, "offset": "o"}
    path = Lasso("y ~ .", partitioned(frame, [0, 1000, 3000], reads), **options).path()
    assert 2 < reads.since_last_asked() <= 60
    assert len(path) > 40
    assert_same_path(path, Lasso("y ~ .", frame, **options).path(), atol=1e-3)


def test_counted_folds_follow_the_seed_and_score_what_they_held_out():
    frame = table()
    model = Lasso(FORMULA, partitioned(frame))
    first, again, other = (model.cv(5, seed) for seed in (1, 1, 2))
    assert first.table.equals(again.table) and not first.table.equals(other.table)
    # These predictions come from a second read, so they agree only if it deals the same folds.
    assert_allclose(((first.out_of_fold().compute() - frame.y) ** 2).mean(), first.best["mean"])
    assert "10 folds" in repr(model.cv(5, repeats=2))


def test_predictions_are_lazy(tmp_path):
    frame, reads = table("multinomial"), Reads(tmp_path, 5)
    path = Lasso(FORMULA, frame, family="multinomial").path([0.1, 0.01])
    frame.loc[7, "x1"] = np.nan
    lazy = partitioned(frame, on_read=reads)
    calls = [path.predict, path.at(0.01).predict, partial(path.at(0.01).predict, type="class")]
    predictions = [call(lazy) for call in calls]
    assert reads.since_last_asked() == 0
    for call, computed in zip(calls, dask.compute(*predictions), strict=True):
        assert_allclose(computed.astype(float), call(frame).astype(float))
        assert computed.index.equals(frame.index)


@pytest.mark.filterwarnings("ignore:Dropped:shrinkpath.DataWarning")
def test_a_join_that_the_workers_shuffle_between_them():
    frame = pairing.table()
    data = pairing.joined(frame)
    ours, theirs = (Lasso.from_arrays(rows[["u", "v"]], rows.y, weights=rows.w).cv(rows.fold) for rows in (data, frame))
    assert_allclose(ours.table, theirs.table, rtol=1e-6)
    pairing.assert_separate_shuffles_are_refused(data, frame)


def test_offsets_given_as_collections():
    frame = table()
    X, lazy = frame[["x0", "x1"]].to_numpy(), partitioned(frame)
    theirs = Lasso.from_arrays(X, frame.y, offset=frame.o).fit(0.01)
    expected = theirs.predict(X, offset=frame.o)
    blocks = theirs.predict(da.from_array(X, 200), offset=da.from_array(frame.o.to_numpy(), 200))
    assert_allclose(blocks.compute(), expected)
    ours = Lasso.from_arrays(lazy[["x0", "x1"]], lazy.y, offset=lazy.o).fit(0.01)
    assert_allclose(ours.predict(lazy, offset=lazy.o).compute(), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda data: Lasso("Surv(w, fold) ~ x0", data, family="cox"), "risk sets span partitions"),
        (lambda data: Lasso("fold ~ x0", data, family="negative_binomial"), "NegativeBinomial.theta"),
        (lambda data: Lasso("y ~ poly(x0, 2)", data), "cannot be learnt from partitioned data"),
        (lambda data: Lasso("y ~ x0", data, weights="o").path(), "In partition .*must not be negative"),
        (lambda data: Lasso("y ~ x0", data, weights=data.w * 0).path(), "weights are all zero"),
        (lambda data: Lasso("y ~ x0", data, weights=np.ones(5)), "weights has 5 rows"),
        (lambda data: Lasso("y ~ x0", data).cv(metric=lambda y, mu: 0), "all of a fold's rows"),
        (lambda data: Lasso("y ~ x0", data).cv([([0], [1])]), "would list every row"),
        (lambda data: Lasso("y ~ x0", data).cv(500, repeats=3), "the limit is 1,000"),
        (lambda data: Lasso("y ~ x0", data).cv("fould"), "Did you mean 'fold'"),
        (lambda data: Lasso("y ~ x0", data).fit(0.1).assess(data), "Only predict takes"),
        (lambda data: Lasso.from_arrays(da.ones((9, 2001)), da.ones(9)), "the limit is 2,000"),
        (lambda data: Lasso.from_arrays(da.full((9, 2), np.nan), da.ones(9)), "missing values"),
    ],
)
def test_refusals_give_the_reason(attempt, cause):
    with pytest.raises(DataError, match=cause):
        attempt(partitioned(table()))


def test_a_worker_killed_during_the_fit_changes_nothing(client, tmp_path):
    armed = tmp_path / "armed"

    def die_once(number):
        if number == 4 and armed.exists():
            armed.unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    model = Lasso(FORMULA, partitioned(table(), on_read=die_once))
    undisturbed, workers = model.cv(10, seed=3), set(client.run(os.getpid).values())
    armed.touch()
    disturbed = model.cv(10, seed=3)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != workers
    assert disturbed.table.equals(undisturbed.table)
    assert_allclose(disturbed.at().coef, Lasso(FORMULA, table()).fit(disturbed.lambda_min).coef, atol=1e-7)
