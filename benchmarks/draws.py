"""Problems drawn at random, for the sweep."""

import numpy as np

from benchmarks.workloads import Workload

_FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "multinomial", "mgaussian", "cox"]
_FAMILY_SHARES = [0.35, 0.25, 0.1, 0.05, 0.1, 0.05, 0.1]
_MOST_ENTRIES = 10_000_000  # of X, so that a Gaussian path takes a peer seconds at most
_DENSE_COLUMNS = ["independent", "equicorrelated", "ar", "latent", "binary"]
_FEWEST_ROWS, _FEWEST_COLUMNS = 50, 5


def pick(rng, *options):
    return options[rng.integers(len(options))]


def draw_size(rng, least, most):
    """Each order of magnitude is as likely as another."""
    return int(np.exp(rng.uniform(np.log(least), np.log(most))))


def draw_seed(rng):
    return int(rng.integers(2**31))


def draw_dense(rng, affordable, family="gaussian"):
    """Dense data for a duel, of a shape for which `affordable(n, p)` holds."""
    while True:
        n, p = draw_size(rng, _FEWEST_ROWS, 100_000), draw_size(rng, _FEWEST_COLUMNS, 10_000)
        if affordable(n, p):
            break
    columns = pick(rng, *_DENSE_COLUMNS)
    return Workload(family, n, p, columns, correlation=_draw_correlation(rng, columns), seed=draw_seed(rng))


def draw_workload(rng):
    """A lasso, ridge or elastic-net problem."""
    family = str(rng.choice(_FAMILIES, p=_FAMILY_SHARES))
    columns = pick(rng, *_DENSE_COLUMNS, "sparse")
    task = pick(rng, "single", "path", "path", "cv")
    density = pick(rng, 0.001, 0.01, 0.1)
    bounded = bool(rng.random() < 0.15) and family not in ("multinomial", "mgaussian")
    interfaces = ["arrays", "arrays"]
    if columns != "sparse":
        interfaces.append("formula")
    if (family, task, bounded) == ("gaussian", "single", False):
        interfaces.append("estimator")
    effort = {"gaussian": 1, "multinomial": 10, "gamma": 10}.get(family, 3) * (5 if task == "cv" else 1)
    n, p = _draw_shape(rng, _MOST_ENTRIES / effort, density if columns == "sparse" else 1)
    return Workload(
        family,
        n,
        p,
        columns,
        target=1,
        task=task,
        interface=pick(rng, *interfaces),
        correlation=_draw_correlation(rng, columns),
        density=density,
        l1_ratio=pick(rng, 0, 0.1, 0.5, 1, 1),
        weighted=bool(rng.random() < 0.3),
        bounded=bounded,
        order=pick(rng, "C", "F"),
        seed=draw_seed(rng),
    )


def _draw_correlation(rng, columns):
    return pick(rng, 0.5, 0.9) if columns == "ar" else 0.5


def _draw_shape(rng, most_entries, density):
    near_square = rng.random() < 0.2
    while True:
        n, p = np.exp(rng.uniform(np.log([_FEWEST_ROWS, _FEWEST_COLUMNS]), np.log([1_000_000, 100_000])))
        if near_square:
            p = n * rng.uniform(0.8, 1.25)
        if n * p * density <= most_entries and n * density >= 2:
            return int(n), int(p)
