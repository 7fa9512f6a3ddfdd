"""The vectorised exp and logistic loss, against NumPy and SciPy."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from shrinkpath.families import Binomial
from shrinkpath.families.outcome import Outcome
from shrinkpath.kernels.exponential import exp

MAGNITUDES = np.geomspace(1e-20, 700, 20_001)
X = np.concatenate([-MAGNITUDES, [0], MAGNITUDES])


def test_exp_is_as_exact_as_its_argument():
    assert (np.abs(exp(X.copy()) / np.exp(X) - 1) <= 2 * np.finfo(float).eps * np.maximum(1, abs(X))).all()
    extremes = np.tile([np.nan, -np.inf, -1e300, -800, 710, 1e300, np.inf], 9)
    assert_array_equal(exp(extremes), np.tile([np.nan, 0, 0, 0, np.inf, np.inf, np.inf], 9))


def test_the_logistic_loss_keeps_its_digits_in_both_tails():
    for y, sign in [(0.0, -1), (1.0, 1)]:
        likelihood = Binomial().likelihood(Outcome(np.full((1, 9), y), np.ones(9)), 9)
        losses, gradient = likelihood.evaluate(X[:, None, None].repeat(9, axis=2))
        assert_allclose(losses, -special.log_expit(sign * X), rtol=2e-13)
        assert_allclose(gradient.sum(axis=(1, 2)), -sign * special.expit(-sign * X), rtol=2e-13)
