"""The parts of formulaic that are used directly agree with its public interface."""

import formulaic
import numpy as np
import pytest
from formula_tools import fit, matrix, sample
from numpy.testing import assert_allclose

from shrinkpath.formula.formulaic_bridge import RightSide, reduced_coding, scope_terms


@pytest.mark.parametrize(
    "right",
    [
        "g:h",
        "x + g:h:x",
        "0 + x:g + h",
        "(x + g) / h",
        "x %in% g",
        "(x + z + g + h)**3 - g:h",
        "C(g, contr.sum) * h + C(k, contr.poly)",
        "C(g, contr.SAS) + C(k, contr.diff)",
        "poly(x, 2):g + bs(z, df=4) + cc(x, df=3)",
    ],
)
def test_names_and_values_are_those_of_formulaic(right):
    expected = formulaic.model_matrix(right, sample()).drop(columns="Intercept", errors="ignore")
    frame = fit(f"y ~ {right}", sample())
    assert frame.encoder.names == expected.columns.tolist()
    assert_allclose(matrix(frame), expected, atol=1e-12)


def test_terms_come_back_as_numbers():
    side = RightSide("a:b + . - c - 1", lambda text, is_code: "abc".index(text))
    expansion = side.expand(lambda: [2, 3])
    assert (expansion.terms, expansion.intercept, side.dot_is_summed()) == ([(3,), (0, 1)], False, True)
    assert not RightSide("a + a:(. - a)", lambda text, is_code: 0).dot_is_summed()


def test_a_high_power_stops_at_the_full_interaction():
    side = RightSide("(a+b+c+d+e+f+g+h)^1000000", lambda text, is_code: ord(text))
    assert len(side.expand(list).terms) == 255


def test_a_factor_drops_a_level_only_where_its_margin_is_present():
    assert list(scope_terms([(0,), (1,)], {0, 1}, intercept=False)) == [[[(0, False)]], [[(1, True)]]]


def test_codings():
    assert reduced_coding(None, ["a", "b"]) == (["[T.b]"], 0)
    suffixes, coding = reduced_coding(np.array([[-1], [1]]), ["a", "b"])
    assert (suffixes, coding.tolist()) == (["[1]"], [[-1], [1]])
