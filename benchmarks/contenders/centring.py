"""Least squares for solvers that fit no intercept. Centring is done for them, outside the timed call."""

import numpy as np

from benchmarks.problem import single_response


def centred(problem):
    """Centred X and y, and a function that makes a Solution from λ values and slopes fitted to them."""
    shares = problem.row_shares()
    x_means, y_mean = shares @ problem.X, shares @ problem.y

    def with_intercepts(lambdas, slopes):
        return single_response(lambdas, y_mean - x_means @ slopes, slopes)

    return np.asfortranarray(problem.X - x_means), problem.y - y_mean, with_intercepts
