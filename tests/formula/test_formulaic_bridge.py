"""Where R and formulaic mean the same model, the columns and their names are formulaic's."""

import formulaic
import numpy as np
import pytest
from formula_tools import design, fit, matrix, sample
from formulaic.transforms.contrasts import CustomContrasts, SumContrasts, TreatmentContrasts
from numpy.testing import assert_allclose

from shrinkpath.formula.formulaic_bridge import RightSide


@pytest.mark.parametrize(
    "right",
    [
        "g:h",
        "x + g:h:x",
        "0 + x:g + h",
        "(x + g) / h",
        "g:h:C(k)",
        "g + g:h:C(k)",
        "(x + z + g + h)**3 - g:h",
        "C(g, contr.sum) * h + C(k, contr.poly)",
        "C(g, contr.SAS) + C(k, contr.diff)",
        "poly(x, 2):g + bs(z, df=4) + cc(x, df=3)",
        "cr(x, df=4) + cr(k, df=3, constraints='center') + cc(z, df=3, constraints='center')",
        "cr(x, knots=[0, 0.5], lower_bound=-1, extrapolation='clip') + poly(z, 6)",
        "C(g, Treatment('b')) + C(k, contr.poly(scores=[1, 2, 4, 8])) + C(h, contr.helmert(scale=True))",
        "C(g, contr.treatment('c')) + C(k, contr.treatment(base=3)) + C(h, Sum)",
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
    assert (expansion.terms, side.intercept, side.dot_is_summed) == ([(3,), (0, 1)], False, True)
    assert not RightSide("a + a:(. - a)", lambda text, is_code: 0).dot_is_summed


def test_a_high_power_stops_at_the_full_interaction():
    side = RightSide("(a+b+c+d+e+f+g+h)^1000000", lambda text, is_code: ord(text))
    assert len(side.expand(list).terms) == 255


@pytest.mark.parametrize(
    ("contrasts", "expected"),
    [
        (np.array([[-1], [1]]), {"C(h, mine)[1]": [1, -1]}),
        ({"gap": [-0.5, 0.5]}, {"C(h, mine)[gap]": [0.5, -0.5]}),
        (CustomContrasts({"gap": [0, 2]}), {"C(h, mine)[gap]": [2, 0]}),
        (TreatmentContrasts("v"), {"C(h, mine)[T.u]": [0, 1]}),
        (SumContrasts, {"C(h, mine)[S.u]": [-1, 1]}),
    ],
)
def test_contrasts_from_the_callers_variables(contrasts, expected):
    assert design("y ~ C(h, mine)", {"y": [1, 2], "h": ["v", "u"]}, {"mine": contrasts}) == expected
