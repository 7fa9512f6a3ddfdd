import numpy as np
from sklearn.linear_model import ElasticNetCV, enet_path, lars_path
from sklearn.model_selection import PredefinedSplit

from benchmarks.contenders.centring import centred

EVERY_KNOT = 100_000


def prepare(problem):
    X, y, with_intercepts = centred(problem)
    options = {"l1_ratio": problem.l1_ratio, "alphas": problem.lambdas}

    def path():
        if problem.weights is None:
            return enet_path(X, y, **options)[:2]
        roots = np.sqrt(problem.weights / problem.weights.mean())
        return enet_path(X * roots[:, None], y * roots, **options)[:2]

    def knots():
        lambdas, _, slopes = lars_path(X, y, Gram="auto", method="lasso", max_iter=EVERY_KNOT)
        return lambdas, slopes

    def cross_validate():
        search = ElasticNetCV(cv=PredefinedSplit(problem.folds), **options)
        search.fit(X, y, sample_weight=problem.weights)
        return [search.alpha_], search.coef_[:, None]

    run = {"lars": knots, "cv": cross_validate}.get(problem.task, path)
    return run, lambda result: with_intercepts(*result)
