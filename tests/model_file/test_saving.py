"""A loaded model is the one that was saved, and files that were saved earlier still load."""

import datetime
import inspect
import json
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import (
    FUNCTIONS,
    MODELS,
    SAVED,
    Geometric,
    X,
    answers,
    dose,
    fitted,
    new_rows,
    record_fields,
    rows,
    stored_names,
)
from scipy import sparse, special

from shrinkpath import DataError, Fit, Lasso, Ridge, families, load
from shrinkpath.results.model_file.codec import RECORDS

EXPECTED = json.loads((SAVED / "_expected.json").read_text())
D, NEW = rows(), rows(40, seed=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path, functions=None):
    model.save(path)
    return load(path, functions)


@pytest.mark.filterwarnings("ignore::shrinkpath.DataWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_same_to_the_last_bit(name, path):
    model = fitted(name)
    loaded = reloaded(model, path, FUNCTIONS)
    assert type(loaded) is type(model)
    np.testing.assert_equal(answers(loaded, NEW), answers(model, NEW))
    assert repr(loaded.summary()) == repr(model.summary())
    assert loaded.tidy().equals(model.tidy())
    if isinstance(model, Fit):
        y = NEW["y"] if name == "arrays" else None
        assert loaded.assess(NEW, y).metrics.equals(model.assess(NEW, y).metrics)
        assert vars(loaded.family).keys() >= vars(model.family).keys()
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("name", MODELS)
def test_files_saved_earlier_give_their_answers(name):
    model = load(SAVED / f"{name}.json", FUNCTIONS)
    for what, found in answers(model, new_rows()).items():
        assert_allclose(found, EXPECTED[name][what], rtol=1e-11)  # another machine's exp() may differ in the last bit
    assert repr(model.summary()).splitlines() == EXPECTED[name]["summary"]


def test_the_format_has_not_changed():
    """Old files lack a new field, and old releases refuse it. See "Changing the format" in docs/model-file.md."""
    assert record_fields() == json.loads((SAVED / "_records.json").read_text())


def test_no_stored_name_has_gone():
    """A file holds a call's options under the names of the parameters, and a column's kind under its member's."""
    today = stored_names()
    for group, names in json.loads((SAVED / "_names.json").read_text()).items():
        assert set(names) <= set(today[group]), group


def test_the_saved_files_hold_every_record_and_field():
    found = {}

    def note(value):
        if "@type" in value:
            found.setdefault(value["@type"], set()).update(value.keys() - {"@type"})
        return value

    for name in MODELS:
        json.loads((SAVED / f"{name}.json").read_bytes(), object_hook=note)
    assert found == {tag: set(fields) for tag, fields in record_fields().items()} | {"own": {"name"}}


def test_effects_of_dates_that_nanoseconds_cannot_hold(path):
    days = np.array(["1500-01-01", "2020-01-01", "2500-06-01"], "datetime64[s]")
    fit = Ridge("y ~ day", D.assign(day=days[D["k"] - 1])).fit(0.1)
    assert reloaded(fit, path).effects()["value"].tolist() == pd.DatetimeIndex(days).tolist()


def test_every_family_and_link_has_a_record():
    links = {
        kind for kind in vars(families.links).values() if inspect.isclass(kind) and issubclass(kind, families.Link)
    }
    built_in = {getattr(families, name) for name in families.__all__} | links - {families.links.ProbabilityLink}
    assert built_in <= {record.kind for record in RECORDS}


PARIS = pd.date_range("2021-10-31", periods=3, freq="h", tz="Europe/Paris")
LABELS = {
    "ints": [3, -1, 2**70],
    "floats": [1.5, 2.0, np.inf],
    "mixed": [1, "2", 2.5],
    "tuples": pd.Index([("a", 1), ("a", 2), ("b", (1, 2))], tupleize_cols=False),
    "multi": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    "timestamps": pd.to_datetime(["2020-01-01 00:00:00.000000001", "2020-01-02", "2020-01-03"], format="ISO8601"),
    "zones": PARIS + pd.Timedelta(hours=1),
    "durations": pd.to_timedelta([1, 2, 3], unit="D"),
    "periods": pd.period_range("2020-01", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3),
    "categories": pd.CategoricalIndex(["z", "a", "m"], ["z", "m", "a"]),
    "odd": [True, None, Decimal("1.10")],
    "text": ["@type", 'a "\\" [{', "é\n"],
    "bytes": [b"a", b"\xff", datetime.time(3)],
}


@pytest.mark.parametrize("kind", LABELS)
def test_names_keep_their_types(kind, path):
    names = pd.Index(LABELS[kind], dtype=object) if isinstance(LABELS[kind], list) else LABELS[kind]
    predictors, responses = D[X].set_axis(names, axis=1), D[["y", "amount", "count"]].set_axis(names, axis=1)
    fit = Ridge.from_arrays(predictors, responses, family="mgaussian").fit(0.1)
    loaded = reloaded(fit, path)
    assert repr(loaded.selected) == repr(fit.selected)
    pd.testing.assert_frame_equal(loaded.predict(predictors), fit.predict(predictors), check_exact=True)


@pytest.mark.parametrize("kind", ["floats", "mixed", "dates", "zones", "periods", "intervals", "categories"])
def test_classes_and_strata_keep_their_types(kind, path):
    labels = pd.Series(pd.Index(LABELS[kind])[D["flag"].astype(int)])
    fit = Lasso.from_arrays(D[X], labels, family="binomial").fit(0.01)
    pd.testing.assert_series_equal(reloaded(fit, path).predict(D[X], "class"), fit.predict(D[X], "class"))
    fit = Lasso.from_arrays(D[X], D[["time", "event"]], family="cox", strata=labels).fit(0.01)
    assert reloaded(fit, path).survival(D[X], strata=labels).equals(fit.survival(D[X], strata=labels))


@pytest.mark.parametrize(
    "term",
    [
        "g.map(prices)",
        "g.map(z.groupby(g).mean())",
        "I(z - k.map(z.groupby(k).median()))",
        "g.str.upper() + g.str[:1]",
        "x_gaps.fillna(x_gaps.median())",
        "I(day - day.min())",
        "I((day - start) / pd.Timedelta(days=7))",
        "I(day.dt.tz_localize('UTC') > paris) + day.dt.day_name()",
        "cut(day, as.Date(c('2019-01-01', '2021-01-01', '2023-01-01')))",
        "cut(x, c(-Inf, 0, Inf), labels=c('low', 'high'))",
        "pd.cut(z, [0, 2, 4])",
        "k.isin(chosen) + I(k %in% span)",
        "z.apply(np.log) + x.astype(np.float32) + np.clip(x, -1, 1)",
        "C(g, contr.treatment(3, base=2)) + C(size, contr.diff) + C(k, contr.SAS)",
        "C(g, cbind(c(1, -1, 0), c(0, 1, -1))) + C(size, matrix) + C(k, contr.poly, 1)",
        "addNA(g_gaps) + factor(flag) + factor(z > 2):x",
        "ifelse(x > 0, 'up', NA_character_) + cc(z, df=3)",
        f"I({' + '.join(['x', 'z'] * 60)})",
    ],
    ids=lambda term: term[:30],
)
def test_terms_and_their_constants(term, path):
    prices, chosen, span, paris = {"a": 1.5, "b": 2, "é<c>": np.float32(0.1)}, {1, 3}, range(2), PARIS[0]  # noqa: F841
    start, matrix = datetime.datetime(2020, 1, 1), pd.DataFrame([[1, 0], [0, 1], [-1, -1]])  # noqa: F841
    fit = Ridge(f"y ~ z + {term}", D, missing="drop").fit(0.1)
    assert_array_equal(reloaded(fit, path).predict(NEW), fit.predict(NEW))


def test_a_fit_to_partitions(path):
    partitions = pytest.importorskip("dask.dataframe").from_pandas(D[["y", "x", "g"]], npartitions=2)
    fit = Lasso("y ~ scale(x) + g", partitions).fit(0.01)
    assert_array_equal(reloaded(fit, path).predict(NEW), fit.predict(NEW))


def test_what_is_the_users_own_must_be_passed(path):
    expit = special.expit
    fit = Ridge("count ~ dose(x) + expit(z) + I(k / dose(k.max()))", D, family=Geometric(3)).fit(0.1)
    fit.save(path)
    with pytest.raises(DataError, match=r"your own 'Geometric', 'dose', 'expit'.*functions="):
        load(path)
    given = {"dose": dose, "expit": expit, "any key": Geometric(7)}
    loaded = load(path, given)
    assert loaded.family.spread == 3 and given["any key"].spread == 7
    assert loaded.assess(NEW).metrics.equals(fit.assess(NEW).metrics)
    for wrong in ({"dose": 3}, {"Geometric": dose}):
        with pytest.raises(DataError, match=r"functions\['\w+'\] must be"):
            load(path, given | wrong)
    with pytest.raises(DataError, match="must be a dict"):
        load(path, [dose])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("x.apply('abs')", "method 'apply'.*function of your own"),
        ("x.to_frame()", "method 'to_frame'"),
        ("x.__abs__()", "method '__abs__'"),
        ("np.interp(x, x.head(100).sort_values(), x.head(100).sort_values())", "most training rows"),
        ("shifted(x, thing)", "object of type object.*function of your own"),
    ],
)
def test_what_cannot_be_stored_safely_is_refused_and_the_old_file_stays(term, message, path):
    thing, shifted = object(), lambda x, _: x + 1  # noqa: F841
    path.write_text("old")
    with pytest.raises(DataError, match=f"cannot be saved.*{message}"):
        Ridge(f"y ~ {term}", D).fit(0.1).save(path)
    assert path.read_text() == "old"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    fit = load(SAVED / "gaussian.json")
    path.write_text("old")
    path.chmod(0o640)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"model\.json"):
        patch.setattr(os, "fsync", lambda _: os.close(-1))
        fit.save(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]
    fit.save(str(path))
    assert path.stat().st_mode & 0o777 == 0o640 and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["terms", "imputed", "cox", "negative_binomial"])
def test_a_file_does_not_grow_with_the_rows(name, path):
    MODELS[name](rows(4000)).save(path)
    assert path.stat().st_size < 1.15 * (SAVED / f"{name}.json").stat().st_size


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sparse.csc_array])
@pytest.mark.parametrize("lam", [0.01, 0.15])
def test_predictions_are_the_plain_product(store, lam, path):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(300, 40)) * (rng.random((300, 40)) < 0.3)
    y = matrix[:, :2] * 3 + rng.normal(size=(300, 2))
    fit = Lasso.from_arrays(matrix, y, family="mgaussian").fit(lam)
    coefs = fit.coef.to_numpy()
    assert_allclose(fit.predict(store(matrix)), coefs[0] + matrix @ coefs[1:], atol=1e-13)
    assert_array_equal(reloaded(fit, path).predict(store(matrix)), fit.predict(store(matrix)))


def test_fused_predictions_are_the_plain_product():
    model = Ridge("cbind(y, amount) ~ fused(x) + g + fused(z, order=2) + fused(time, order=1)", D, family="mgaussian")
    fit = model.fit(0.1)
    coefs = fit.coef.to_numpy()
    assert_allclose(fit.predict(D), coefs[0] + np.asarray(model.design_matrix()) @ coefs[1:], atol=1e-10)


WITHOUT_KERNELS = """
import warnings, numpy as np, scipy.sparse, shrinkpath
from saved_models import FUNCTIONS, MODELS, SAVED, answers, rows
from shrinkpath.kernels import compile

def refuse(function):
    raise SystemExit(f"compiled {function.__name__}")

compile._compile = refuse
warnings.simplefilter("ignore")
new = rows(50)
for name in MODELS:
    model = shrinkpath.load(SAVED / f"{name}.json", FUNCTIONS)
    answers(model, new), repr(model.summary())
shrinkpath.load(SAVED / "gaussian.json").assess(new)["mse"]
wide = shrinkpath.load("model.json")
for matrix in (np.ones((1, 200)), np.ones((20_000, 200)), scipy.sparse.eye_array(200)):
    wide.predict(matrix)
"""


def test_loading_and_predicting_compile_nothing(path, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(50, 200))
    Lasso.from_arrays(matrix, matrix[:, :2], family="mgaussian").fit(0.3).save(path)
    cache = tmp_path / "cache"
    cache.mkdir()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", WITHOUT_KERNELS], env=environment, cwd=tmp_path, check=True)
    assert list(cache.iterdir()) == []
