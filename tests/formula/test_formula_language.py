"""What formulas mean: names, arithmetic, responses, the caller's variables and limits."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from formula_tools import design, fit, matrix, sample
from numpy.testing import assert_allclose

from shrinkpath.errors import DataError, DataWarning, caller_variables
from shrinkpath.formula import limits
from shrinkpath.formula.expressions import Call, Constant, walk
from shrinkpath.formula.frames import Table
from shrinkpath.formula.plan import read_formula
from shrinkpath.formula.vocabulary import FUNCTIONS


@pytest.fixture
def data():
    return pd.DataFrame({"y": [2.0, 4.0, 9.0], "x": [1, 2, 3], "e": [2.0, 4.0, 3.0], "g": ["a", "b", "a"]})


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(x^2)", [1, 4, 9]),
        ("I(x^2+1)", [2, 5, 10]),
        ("{x**2}", [1, 4, 9]),
        ("I(x^-1)", [1, 1 / 2, 1 / 3]),
        ("log(x, 2)", np.log2([1, 2, 3])),
        ("log(x, e)", [0, 0.5, 1]),
        ("log (x)", np.log([1, 2, 3])),
        ("exp10(x)", [10, 100, 1000]),
        ("np.log(x)", np.log([1, 2, 3])),
        ("I(x - x.mean())", [-1, 0, 1]),
        ("I(x - np.mean(x))", [-1, 0, 1]),
        ("I(log(x).max() * x)", np.log(3) * np.array([1, 2, 3])),
        ("I((x * 7).round(-1))", [10, 10, 20]),
        ("x.clip(1, 2)", [1, 2, 2]),
        ("I(g.str.upper() == 'A')", [1, 0, 1]),
        ("I((x > 1) & (e > 3))", [0, 1, 0]),
        ("np.where(x > 1, e, 0)", [0, 4, 3]),
        ("Q('e')", [2, 4, 3]),
        ("I(g.str[0] == 'a')", [1, 0, 1]),
        ("I(x - np.percentile(x, [0, 50])[1])", [-1, 0, 1]),
        ("I(x if e > 2 else 0)", [0, 2, 3]),
        ("as.numeric(as.character(factor(e)))", [2, 4, 3]),
        ("as.numeric(factor(g, levels=c('b', 'a')))", [2, 1, 2]),
        ("round(x / 10 + 0.05, 1)", [0.2, 0.2, 0.3]),
        ("I(cut(x, c(0, 2, 9)) == '(0,2]')", [1, 1, 0]),
    ],
)
def test_expression_in_a_batch_and_alone(data, term, values):
    frame = fit(f"y ~ {term}", data)
    assert_allclose(matrix(frame)[:, 0], values)
    assert_allclose(matrix(frame.encoder.encode(data.iloc[[2]])), [[values[2]]])


def test_parts_of_dates(data):
    data["day"] = pd.to_datetime(["2020-01-31", "2020-02-01", "2020-03-01"])
    found = design("y ~ day.dt.month + I(day - as.Date('2020-01-30'))", data)
    assert list(found.values()) == [[1, 2, 3], [1, 2, 31]]


def test_names_and_terms(data):
    encoder = fit("y ~ g*x + I(x^2) + I( x ^2) + I((x+1)^2) + poly(e,2) + cut(x, c(0,1,Inf))", data).encoder
    assert list(zip(encoder.names, encoder.terms, strict=True)) == [
        ("g[T.b]", "g"),
        ("x", "x"),
        ("I(x ^ 2)", "I(x ^ 2)"),
        ("I((x + 1) ^ 2)", "I((x + 1) ^ 2)"),
        ("poly(e, 2)[1]", "poly(e, 2)"),
        ("poly(e, 2)[2]", "poly(e, 2)"),
        ("cut(x, c(0, 1, Inf))[T.(1,Inf]]", "cut(x, c(0, 1, Inf))"),
        ("g[T.b]:x", "g:x"),
    ]


def test_intercept_and_codings(data):
    assert design("y ~ g - 1", data) == {"g[a]": [1, 0, 1], "g[b]": [0, 1, 0]}
    assert design("y ~ g", data, contrasts="full") == design("y ~ g - 1", data)
    assert design("y ~ g - 1", data, baseline=True) == {"g[T.b]": [0, 1, 0]}
    assert design("y ~ C(g, Treatment('b'))", data) == {"C(g, Treatment('b'))[T.a]": [1, 0, 1]}
    assert [fit(f"y ~ {right}", data).encoder.intercept for right in ("x", "-1 + x", "0")] == [
        True,
        False,
        False,
    ]
    assert matrix(fit("y ~ 1", data)).shape == (3, 0)


@pytest.mark.parametrize("left", ["scale(y)", "log(`y`)", "y^2", "I(y > 3)"])
def test_dot_leaves_out_the_response(data, left):
    assert list(design(f"{left} ~ .", data)) == ["x", "e", "g[T.b]"]


def test_response_named_as_a_predictor_is_left_out(data):
    with pytest.warns(DataWarning, match="uses the response"):
        assert list(design("y ~ y + x", data)) == ["x"]


def test_a_logical_is_a_factor_that_keeps_its_plain_name_where_it_drops_a_level(data):
    data = data.assign(b=[True, False, True])[["y", "b", "x"]]
    assert design("y ~ b * x", data) == {"b": [1, 0, 1], "x": [1, 2, 3], "b:x": [1, 0, 3]}
    nested = {"b": [1, 0, 1], "b[False]:x": [0, 2, 0], "b[True]:x": [1, 0, 3]}
    assert design("y ~ b/x", data) == design("y ~ b/x", data, contrasts="full") == nested
    assert design("y ~ 0 + .", data) == {"b[False]": [0, 1, 0], "b[True]": [1, 0, 1], "x": [1, 2, 3]}
    assert matrix(fit("y ~ b/x", data).encoder.encode({"b": [0], "x": [5]})).tolist() == [[0, 5, 0]]


@pytest.mark.parametrize("term", ["factor(ticket)", "as.factor(ticket)", "C(ticket)", "C(ticket, contr.treatment)"])
def test_dot_takes_a_text_column_as_the_factor_that_the_formula_makes_of_it(term):
    data = {"y": [1, 2, 3], "ticket": ["17", "5", "A/5"], "x": [1, 2, 4]}
    assert list(design(f"y ~ . + {term}", data)) == [f"{term}[T.5]", f"{term}[T.A/5]", "x"]
    assert list(design(f"y ~ .^2 + {term}", data))[-1] == f"{term}[T.A/5]:x"


def test_dot_keeps_a_column_whose_factor_is_not_a_copy_of_it(data):
    assert list(design("y ~ . + factor(x)", data))[:3] == ["x", "e", "g[T.b]"]
    assert list(design("y ~ . - factor(g)", data)) == ["x", "e", "g[T.b]"]


def test_two_unicode_spellings_are_one_level():
    composed, decomposed = "Caf\u00e9", "Cafe\u0301"
    for dtype in (object, "category"):
        data = pd.DataFrame({"y": range(3), "g": pd.Series([decomposed, "Bar", composed], dtype=dtype)})
        frame = fit(f"y ~ g + I(g == '{decomposed}') + I(g %in% c('{composed}'))", data)
        assert matrix(frame).T.tolist() == [[1, 0, 1]] * 3
        assert matrix(frame.encoder.encode({"g": [decomposed]})).tolist() == [[1, 1, 1]]
    assert list(design("y ~ g", {"y": range(3), "g": ["f", "\u00e9", "g"]})) == ["g[T.f]", "g[T.g]"]


def test_a_comparison_is_not_silently_false_after_a_change_of_dtype():
    data = {"y": [1, 2], "code": ["042", "V45"], "k": [2, 3]}
    assert matrix(fit("y ~ I(code != '7')", data).encoder.encode({"code": [7, 8]})).tolist() == [[0], [1]]
    with pytest.raises(DataError, match="now holds numbers, which cannot equal '042'"):
        fit("y ~ I(code %in% c('042', 'V45'))", data).encoder.encode({"code": [42]})
    with pytest.raises(DataError, match="'k' must be numeric"):
        fit("y ~ I(k == 2)", data).encoder.encode({"k": ["2.0"]})


def test_numbers_stored_as_text_name_the_blank_cell_and_a_remedy_that_works():
    data = pd.DataFrame({"y": range(3), "x": ["1.5", " ", "4"]})
    with pytest.raises(DataError, match=r'blank cell.*pandas.to_numeric\(column, errors="coerce"\)'):
        fit("y ~ log(x)", data)
    assert design("y ~ x", data.assign(x=pd.to_numeric(data.x, errors="coerce"))) == {"x": [1.5, 4]}


@pytest.mark.filterwarnings("error::shrinkpath.errors.DataWarning")
def test_a_new_value_outside_the_breaks_of_cut_warns(data):
    encoder = fit("y ~ cut(x, c(1, 2, 3))", data).encoder
    assert encoder.encode({"x": [2, np.nan]}).kept.tolist() == [0]
    with pytest.warns(DataWarning, match="no interval for 7, outside its breaks 1, 3"):
        assert encoder.encode({"x": [7, 2]}).kept.tolist() == [1]


def test_local_variables_are_seen_from_comprehensions_and_lambdas():
    limits = "local"  # hides the module's own
    assert [caller_variables("limits") for _ in range(1)] == [{"limits": limits}]
    assert next(caller_variables("limits") for _ in range(1)) == {"limits": limits}
    assert (lambda: [caller_variables("limits + k") for k in [3]])() == [{"limits": limits, "k": 3}]
    assert unrelated_scope() == {"limits": globals()["limits"]}


def unrelated_scope():
    return caller_variables("limits")


def test_every_call_is_in_the_closed_table_or_marked_as_the_callers_own(data):
    context = {"numpy": np, "twice": lambda x: 2 * x}
    terms = "numpy.log(x) + twice(-x) + x.clip(1, 2) + C(g, contr.sum(2)) + poly(e - mean(e), 2) + e.map(twice)"
    plan = read_formula(f"y ~ {terms}", Table(data), context, ())
    nodes = [node for expression in plan.expressions for node in walk(expression.root)]
    calls = [node for node in nodes if isinstance(node, Call)]
    assert {call.name for call in calls if call.is_own} == {"twice"}
    known = {call.name for call in calls if not call.is_own}
    assert known == {"np.log", "unary -", "method", "C", "poly", "-", "mean"} <= FUNCTIONS.keys()
    assert [node.name for node in nodes if isinstance(node, Constant) and callable(node.value)] == ["twice"]
    for expression in plan.expressions:
        expression.learn(Table(data))
    learnt = [call.memory.learnt for call in calls]
    assert json.loads(json.dumps(learnt)) == learnt


def test_power_of_one_variable_warns(data):
    with pytest.warns(DataWarning, match=r"I\(x\^2\)"):
        assert list(design("y ~ x + x^2", data)) == ["x"]


def test_dot_keeps_the_order_of_the_frame_and_skips_reserved_columns():
    options = {"extras": {"weights": "z"}, "reserved": ["w"]}
    frame = fit("y ~ k + . - h + offset(log(Sepal.Length))", sample(), **options)
    assert frame.encoder.names == ["k", "x", "g[T.b]", "g[T.c]"]
    assert_allclose(frame.extras["weights"], sample().z)


def test_awkward_column_names_are_kept_apart():
    names = ["y", 1, "Intercept", "a:b", "a", "b", "a b", "a.b", "class", "lambda", "log(a)", "x`)", "in"]
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (5, len(names))), columns=names)
    found = design("y ~ . + a:b + log(a) + scale(`a b`) + scale(a.b) + I(class * lambda * `1` * in)", data)
    assert len(found) == len(names) - 1 + 5
    for name, source in [("1", 1), ("`Intercept`", "Intercept"), ("`a:b`", "a:b"), ("`log(a)`", "log(a)")]:
        assert found[name] == data[source].tolist()
    assert_allclose(found["a:b"], data.a * data.b)
    assert_allclose(found["log(a)"], np.log(data.a))
    assert_allclose(found["scale(`a b`)"], (data["a b"] - data["a b"].mean()) / data["a b"].std())
    assert_allclose(found["scale(a.b)"], (data["a.b"] - data["a.b"].mean()) / data["a.b"].std())
    assert_allclose(found["I(class * lambda * `1` * in)"], data[["class", "lambda", 1, "in"]].prod(axis=1))


def test_responses(data):
    assert fit("g ~ x", data).response.cat.categories.tolist() == ["a", "b"]
    assert fit("y > 3 ~ x", data).response.dtype == bool
    assert fit("g == 'b' ~ x", data).response.tolist() == [False, True, False]
    assert fit("~ x", data).response is None
    both = fit("cbind(y, rest = 10 - y) ~ .", data)
    assert both.response.to_dict("list") == {"y": [2, 4, 9], "rest": [8, 6, 1]}
    assert not both.survival


def test_survival_response_and_strata(data):
    frame = fit("Surv(y, x > 1) ~ . + strata(g) + strata(e > 2)", data)
    assert frame.survival and frame.encoder.names == []
    assert frame.response.to_dict("list") == {"time": [2, 4, 9], "event": [0, 1, 1]}
    assert frame.strata.tolist() == ["g=a, e > 2=False", "g=b, e > 2=True", "g=a, e > 2=True"]
    counting = fit("survival::Surv(x, y, event = e) ~ x + strata(g)", data)
    assert counting.response.columns.tolist() == ["start", "stop", "event"]
    assert matrix(counting.encoder.encode({"x": [7]})).tolist() == [[7]]


def test_callers_variables_are_frozen_and_never_stand_in_for_columns(data):
    context = {"k": 2, "breaks": [0, 1, 5], "x": np.zeros(3), "np": np, "unused": lambda: None}
    encoder = fit("y ~ I(np.abs(x)^k) + cut(x, breaks)", data, context).encoder
    context["k"], context["breaks"][1] = 3, 4
    assert matrix(pickle.loads(pickle.dumps(encoder)).encode({"x": [3]})).tolist() == [[9, 1]]
    with pytest.raises(DataError, match="no column 'x'"):
        encoder.encode(data.drop(columns="x"))


def test_callers_function_sees_missing_values_and_cannot_change_the_data(data):
    def large(x):
        result = x > 3
        x.iloc[0] = 0
        return result

    data.loc[1, "y"] = np.nan
    frame = fit("x ~ large(y)", data, {"large": large})
    assert (frame.kept.tolist(), matrix(frame).tolist(), data.y[0]) == ([0, 2], [[0], [1]], 2)


def test_splines_beyond_the_fitted_range():
    encoder = fit("y ~ bs(x, df=3) + ns(x, df=3) + cr(x, df=3)", {"y": range(9), "x": range(9)}).encoder
    outside = matrix(encoder.encode({"x": [16, 24, 32]}))
    assert_allclose(outside[0, :3], [6, -12, 8])  # the Bernstein cubics at t = 2
    assert_allclose(np.diff(outside[:, 3:], 2, axis=0), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - typo", "no column 'typo'"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ log(G)", "Did you mean 'g'"),
        ("y ~ outside", "no column 'outside'"),
        ("y ~ I(x * outside)", "vector from outside"),
        ("y ~ sqr(x)", r"Did you mean sqrt\(\)"),
        ("y ~ np.log(x, e)", "takes 1 argument"),
        ("y ~ I(g > 1)", "'g' must be numeric"),
        ("y ~ log(g)", "'g' must be numeric"),
        ("y ~ log(x - 1)", r"log\(x - 1\) is infinite in rows 0"),
        ("y ~ x + offset(log(x - 1))", "infinite in rows 0"),
        ("y ~ x + offset(g)", "'g' must be numeric"),
        ("y ~ x.rank()", "depends on the other rows"),
        ("y ~ np.cumsum(x)", "depends on the other rows"),
        ("y ~ centred(x)", "depends on the other rows"),
        ("y ~ pd.qcut(x, 2)", "depends on the other rows"),
        ("y ~ mean(x)", "one value for each row"),
        ("y ~ poly(x, 3)", "distinct values"),
        ("y ~ relevel(g, 'z')", "no level 'z'"),
        ("y ~ x:offset(e)", "interaction"),
        ("y ~ x - offset(e)", "cannot be subtracted"),
        ("y ~ x + log(y)", r"log\(y\) uses the response"),
        ("y ~ x + y:e", "y:e uses the response"),
        ("y ~ 1 * x", "no terms on one side"),
        ("y ~ -x:e", "no terms on one side"),
        ("y ~ I(x - outside[1])", r"index in outside\[1\]"),
        ("y ~ rcs(x)", r"write ns\(x, df=4\)"),
        ("y ~ relevel(factor(e), 4)", 'ref="4"'),
        ("y ~ C(g, contr.sum(4))", "for 4 levels, but it has 2"),
        ("y ~ C(g, contr.poly, 2)", "only 1 contrasts"),
        ("y ~ factor(g, nmax=2)", r"nmax= is not one of its arguments.*factor\(x, levels, labels"),
        ("y ~ factor(g, l=2)", "l= could be several"),
        ("y ~ scale(x, , FALSE)", "Cannot read"),
        ("y ~ ns(x, 2.5)", "whole number"),
        ("y ~ relevel(factor(x > 1), TRUE)", 'ref="TRUE"'),
        ("y ~ cut(x)", "needs its argument breaks"),
        ("y ~ cut(x, seq(3, 0, 1))", "do not lead from 3 to 0"),
        ("Surv(y) ~ x", r"Surv\(time, event\)"),
        ("y ~ x e", "no operator between"),
        ("y ~ x | g", "not an operator"),
        ("y ~ x + 2", "not a term"),
        ("y ~ x +", "Cannot read"),
        ("y ~ log(x", "Cannot read"),
        ("y ~ (x + e)^x", "positive integer"),
        ("y = x", "one ~"),
        ("y ~ " + "(" * 99 + "x" + ")" * 99, "levels of brackets"),
        ("y ~ I(" + "+".join(["x"] * 5000) + ")", "too many operations"),
        ("y ~ poly(x, 10^9, raw=TRUE)", "the limit is 1,000"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_are_named(data, formula, message):
    with pytest.raises(DataError, match=message):
        fit(formula, data, {"outside": np.ones(3), "centred": lambda x: x - x.mean()})


def test_expansion_past_a_limit_is_refused_with_its_size(monkeypatch):
    wide = pd.DataFrame(np.zeros((2, 1001))).add_prefix("x")
    with pytest.raises(DataError, match="1,000,000 products"):
        fit("x0 ~ .^2", wide)
    with pytest.raises(DataError, match="13 variables; the limit is 12"):
        fit("x0 ~ " + " * ".join(wide.columns[1:18]), wide)
    with pytest.raises(DataError, match="products of terms"):
        fit("x0 ~ .^12", wide.iloc[:, :18])
    levels = pd.DataFrame({name: pd.Categorical(range(2000)) for name in "ab"}).assign(y=1.0)
    with pytest.raises(DataError, match="3,999,999 columns"):
        fit("y ~ a * b", levels)
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(DataError, match="MiB of memory"):
        fit("y ~ x * z", sample())


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("g.map(m).astype(float)", {"g.map(m).astype(float)": [1, 5, 1]}),
        ("g.str.upper().str[:1]", {"g.str.upper().str[:1][T.B]": [0, 1, 0]}),
        ("e.mul(-2).abs().clip(5, 7):x", {"e.mul(-2).abs().clip(5, 7):x": [5, 14, 18]}),
        ("`my e`.add(1)", {"`my e`.add(1)": [3, 5, 4]}),
        ("{e - 3}.abs()", {"(e - 3).abs()": [1, 1, 0]}),
        ("e.add(1).values + x", {"e.add(1).values": [3, 5, 4], "x": [1, 2, 3]}),
    ],
)
def test_methods_can_be_chained(data, term, expected):
    data = data.assign(**{"my e": data["e"]})
    assert design(f"y ~ {term}", data, {"m": {"a": 1, "b": 5}}) == expected


@pytest.mark.parametrize(("term", "at_fit", "now"), [("f(x)", 2, 3), ("f(x):g", 2, 1), ("fused(f(x))", 1, 2)])
def test_a_term_whose_width_has_changed_is_named(data, term, at_fit, now):
    def f(x):
        return x if width == 1 else np.power.outer(x.to_numpy(), np.arange(1, width + 1))

    width = at_fit
    encoder = fit(f"y ~ {term}", data, {"f": f}).encoder
    width = now
    with pytest.raises(DataError, match=r"f\(x\)"):
        encoder.encode(data)
