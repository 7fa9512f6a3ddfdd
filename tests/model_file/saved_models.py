"""One model of each kind, and the names that files hold.

Run this file to save any model that saved/ lacks, and to renew the wording of the summaries. It never remakes a file or
its predictions, which stand for what users have saved. Nor does it write `_records.json` or `_names.json`.
"""

import datetime
import inspect
import json
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

import shrinkpath
from shrinkpath import AdaptiveLasso, ElasticNet, Lars, Lasso, Ridge, SqrtLasso, families
from shrinkpath.formula.values import Kind
from shrinkpath.formula.vocabulary import FUNCTIONS as VOCABULARY
from shrinkpath.formula.vocabulary import R_FUNCTIONS, Role
from shrinkpath.results.model_file import expressions
from shrinkpath.results.model_file.codec import RECORDS

SAVED = Path(__file__).parent / "saved"
X = ["x", "z", "k"]


def rows(n=120, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n), "k": rng.integers(1, 4, n)})
    d["g"] = rng.choice(["a", "b", "é<c>"], n)
    d["size"] = pd.Categorical(rng.choice(["S", "M", "L"], n), ["S", "M", "L"])
    d["flag"] = rng.random(n) < 0.5
    d["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, n), unit="D")
    eta = 0.6 * d["x"] + 0.5 * d["z"] * (d["g"] == "b") + 0.3 * d["k"] - 1
    d["y"] = eta + rng.normal(size=n)
    d["count"] = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n))
    d["amount"] = rng.gamma(5, np.exp(eta / 3))
    d["sick"] = np.where(d["y"] > 0, "yes", "no")
    d["grade"] = np.digitize(d["y"], [-0.5, 0.5])
    d["time"] = np.ceil(20 * rng.exponential(np.exp(-eta)).clip(0, 1))
    d["event"] = rng.random(n) < 0.8
    for name in ("x", "g", "k", "day"):
        d[f"{name}_gaps"] = d[name].mask(rng.random(n) < 0.15)
    return d


class Geometric(families.Family):
    def __init__(self, spread=1.0):
        self.spread = spread

    def variance(self, mu):
        return mu * (1 + mu / self.spread)

    def deviance(self, y, mu):
        r = self.spread
        return 2 * (y * np.log(np.maximum(y, 1e-300) / mu) - (r + y) * np.log((r + y) / (r + mu)))


class Cauchit(families.Link):
    def link(self, mu):
        return np.tan(np.pi * (mu - 0.5))

    def inverse(self, eta):
        return 0.5 + np.arctan(eta) / np.pi

    def derivative(self, eta):
        return 1 / (np.pi * (1 + eta**2))


def dose(x, top=1.0):
    return np.minimum(x, top)


def lookup(g, table):
    return np.array([table.get(level, 0) for level in g], float)


def first(x, *_):
    return x


FUNCTIONS = {"dose": dose, "first": first, "lookup": lookup, "Geometric": Geometric, "Cauchit": Cauchit()}
TERMS = (
    "y ~ ns(x, df=3) + bs(z, df=4) + poly(k, 2) + cr(x, df=3, constraints='center') + scale(z):g + cut(z, 3)"
    " + I(x > median(x)) + np.log(z) + day.dt.month + I(day > as.Date('2021-01-01'))"
    " + I(z - z.mean()) + I(g %in% c('a', 'b')):x + offset(z / 10)"
)
CONTRASTS = "y ~ 0 + flag + C(g, contr.sum) * x + ordered(size) + C(k, contr.helmert):z + relevel(factor(k), ref=2)"
FOLDED = (
    "y ~ C(g, contr.treatment(3, base=2)) + C(size, cbind(c(1, -1, 0), c(0, 1, -1))) + C(k, contr.helmert(3), 1)"
    " + first(x, C(relevel(factor(c('a', 'b')), 'b'), contr.sum), ordered(c('a', 'b'), levels=c('b', 'a')))"
)
OPTIONS = (
    "y ~ ns(x, knots=c(0, 1), Boundary.knots=c(-3, 3)) + g + scale(x_gaps, center=1)"
    " + cut(z, c(1, 2, 3), include.lowest=TRUE, dig.lab=2, ordered_result=TRUE)"
)
FUSED_OPTIONS = "y ~ fused(x, monotone='increasing', knots=4) + fused(factor(k_gaps)) + fused(time, order=2)"


def zoned_trend(d):
    return shrinkpath.TrendFilter("y ~ day", d.assign(day=d["day"].dt.tz_localize("UTC")), order=1).fit(3)


def constants(d):
    """Names and variables of most of the types that JSON lacks."""
    noon = pd.Timestamp("2020-06-01 12:00", tz="Europe/Paris")
    table = {  # noqa: F841
        "a": 1.5,
        "b": np.float32(0.1),
        ("é<c>", 1): [noon, noon.to_pydatetime(), noon.date(), noon.time(), pd.Period("2020-06"), noon - noon],
        frozenset({1}): [datetime.timedelta(1), Decimal("1.10"), b"\xff", pd.Interval(0, 1), pd.NA, pd.NaT, {2}],
        None: [range(3), slice(1), pd.Series([1, None], dtype="Int64"), pd.Categorical(["x"]), pd.DataFrame([[1.0]])],
    }
    return Lasso("y ~ x + lookup(g, table) + I(z - k.map(z.groupby(k).mean()))", d).fit(0.01)


def lasso(formula, at=0.01, **options):
    return lambda d: Lasso(formula, d, **options).fit(at)


MODELS = {
    "gaussian": lambda d: ElasticNet("y ~ x + z * g + size", d, l1_ratio=0.5, weights="z").cv(3).at("1se"),
    "relaxed": lambda d: Lasso("y ~ x + z * g", d).cv(3, gamma=[0.5]).at("min"),
    "unpenalised": lambda d: Ridge("y ~ x + g", d).fit(0),
    "empty": lasso("y ~ x + g", 100),
    "arrays": lambda d: Lasso.from_arrays(d[X], d["y"]).fit("bic"),
    "terms": lasso(TERMS),
    "contrasts": lasso(CONTRASTS),
    "fused": lasso("y ~ fused(x, knots=6) + fused(z, order=2, knots=4) + fused(ordered(size)) + fused(day, 1)", 1e-4),
    "constants": constants,
    "groups": lasso("y ~ x + g + size", groups="terms"),
    "imputed": lambda d: Lasso(
        "y ~ . + factor(k_gaps) - k_gaps", d[["y", "z", *d.filter(like="_gaps")]], missing="impute"
    ).fit(0.001),
    "binomial": lasso("sick ~ x + g", family="binomial"),
    "probit": lasso("sick ~ x + g", family=families.Binomial("probit")),
    "cloglog": lasso("cbind(count, k) ~ x + g", family=families.Binomial("cloglog")),
    "poisson": lasso("count ~ x + g", family="poisson", offset="z"),
    "sqrt_link": lasso("amount ~ x + g", family=families.Poisson("sqrt")),
    "gamma": lasso("amount ~ x + g", family=families.Gamma("inverse")),
    "inverse_gaussian": lasso("amount ~ x + g", family="inverse_gaussian"),
    "tweedie": lasso("count ~ x + g", family=families.Tweedie(1.3)),
    "negative_binomial": lasso("count ~ x + g", family="negative_binomial"),
    "multinomial": lasso("grade ~ x + g", family=families.Multinomial(grouped=True)),
    "mgaussian": lasso("cbind(y, amount) ~ x + g", family="mgaussian"),
    "cox": lasso("Surv(time, event) ~ x + g + strata(size)", family="cox"),
    "quantile": lasso("y ~ x + g", family=families.Quantile(0.8)),
    "huber": lasso("y ~ x + g", family="huber"),
    "own_function": lasso("y ~ dose(x, top=0.5) + z.apply(dose) + k.astype(float)"),
    "own_family": lasso("count ~ x + g", family=Geometric(2.5)),
    "own_link": lasso("sick ~ x + g", family=families.Binomial(Cauchit())),
    "adaptive": lambda d: AdaptiveLasso("y ~ x + z + g", d).fit(0.01),
    "square_root": lambda d: SqrtLasso("y ~ x + z + g", d).fit(0.05),
    "posterior": lambda d: shrinkpath.BayesianLasso("y ~ x + g", d).sample(draws=200, chains=2),
    "generalized": lambda d: shrinkpath.GeneralizedLasso("y ~ x + z + k", d, edges=[("x", "z"), ("z", "k")]).fit(0.1),
    "trend": lambda d: shrinkpath.TrendFilter("y ~ x", d, order=2).fit(0.002),
    "dated_steps": lambda d: shrinkpath.TrendFilter("y ~ day", d, order=0).fit(0.03),
    "lars": lambda d: Lars("y ~ x + z + g", d).fit(0.05),
    "stepwise": lambda d: shrinkpath.Stepwise("sick ~ x + z * g", d, family="binomial", direction="both").fit("aic"),
    "best_subset": lambda d: shrinkpath.BestSubset("y ~ x + z + k + g", d).cv(3).at("min"),
    "mcp": lambda d: shrinkpath.MCP("y ~ x + z + g", d).fit(0.1),
    "scad": lambda d: shrinkpath.SCAD("count ~ x + z + g", d, family="poisson", l1_ratio=0.8).fit(0.1),
    "sparse_group": lasso("y ~ x + g + size", 0.05, groups="terms", sparsity=0.5),
    "plugin": lasso("y ~ x + z + g", "plugin"),
    "folded": lasso(FOLDED),
    "options": lasso(OPTIONS, contrasts="full", frequency="k", missing="drop"),
    "fused_options": lasso(FUSED_OPTIONS, missing="impute"),
    "fraction": lambda d: Lars("y ~ x + z + g", d).cv(3, ridge=[0.1], fraction=[0.5, 0.9]).at("min"),
    "zoned_trend": zoned_trend,
    "horseshoe": lambda d: shrinkpath.BayesianLasso("y ~ x", d, prior="horseshoe", weights="z").sample(
        draws=200, chains=2
    ),
}


def fitted(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", shrinkpath.DataWarning)
        return MODELS[name](rows())


def answers(model, new):
    """Its predictions, and its survival curves if it has any."""
    found = {"predictions": np.asarray(model.predict(new)).tolist()}
    if isinstance(getattr(model, "family", None), families.Cox):
        found["survival"] = model.survival(new, times=[1, 5, 15]).to_numpy().tolist()
    if isinstance(model, shrinkpath.Posterior):
        found["intervals"] = np.asarray(model.predict(new, interval="credible")).tolist()
    return found


def record_fields():
    return {record.tag: list(record.fields) for record in RECORDS}


def stored_names():
    """What files hold as text and the code has to know, beside the records. NumPy answers for its ufuncs."""
    ufuncs = {f"np.{name}" for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    names = {
        "kinds": [kind.name.lower() for kind in Kind],
        "functions": [name for name in VOCABULARY if name not in ufuncs],
        **{f"{use}s": sorted(allowed) for use, allowed in expressions._ALLOWED.items()},
    }
    for name, function in R_FUNCTIONS.items():
        if function.role is not Role.STATISTIC:  # of which a file holds only the value
            parameters = list(inspect.signature(function.implementation).parameters)
            if options := parameters[2 if function.role is Role.TRANSFORM else 1 :]:
                names[f"options of {name}"] = options
    return names


def new_rows():
    return pd.read_csv(SAVED / "new_rows.csv", parse_dates=["day", "day_gaps"])


if __name__ == "__main__":
    expected = json.loads((SAVED / "_expected.json").read_text())
    for name in MODELS:
        path = SAVED / f"{name}.json"
        if not path.exists():
            model = fitted(name)
            model.save(path)
            expected[name] = answers(model, new_rows())
        expected[name]["summary"] = repr(shrinkpath.load(path, FUNCTIONS).summary()).splitlines()
    (SAVED / "_expected.json").write_text(json.dumps(expected, indent=1) + "\n")
