import numpy as np
import pandas as pd
from scipy import sparse

import shrinkpath
from benchmarks.problem import RELAXED_GAMMAS, Solution, single_response


def prepare(problem):
    if problem.interface == "estimator":
        return _prepare_estimator(problem)
    build = model_builder(problem)

    def run():
        model = build()
        match problem.task:
            case "single":
                return model.fit(at=problem.lambdas[0])
            case "cv":
                return model.cv(folds=folds, lambdas=problem.lambdas).path
            case "relaxed":
                return model.cv(folds=folds, lambdas=problem.lambdas, gamma=RELAXED_GAMMAS).path
            case "path":
                return model.path(lambdas=problem.lambdas)
        return model.path()

    def to_solution(result):
        if problem.task == "single":
            lambdas, coefs = problem.lambdas, result.coef.to_numpy().T
        else:
            lambdas, coefs = np.asarray(result.lambdas), result.coefs.to_numpy()
        if problem.family == "cox":
            return single_response(lambdas, 0, coefs.reshape(-1, len(lambdas)))
        by_response = coefs.reshape(-1, 1 + problem.design().shape[1], len(lambdas))
        return Solution(lambdas, by_response.swapaxes(0, 1))

    folds = problem.folds.astype(int)
    return run, to_solution


def model_builder(problem):
    """A call that builds the model from data already in memory."""
    model, options = _model_and_options(problem)
    if problem.interface == "formula":
        formula, frame = formula_and_frame(problem)
        return lambda: model(formula, frame, **options)
    X = _in_order(problem)
    return lambda: model.from_arrays(X, problem.y, **options)


def _in_order(problem):
    if sparse.issparse(problem.X):
        return problem.X.tocsr() if problem.order == "C" else problem.X
    return np.asarray(problem.X, order=problem.order)


def _model_and_options(problem):
    relatives = {"lars": "Lars", "adaptive": "AdaptiveLasso", "sqrt": "SqrtLasso"}
    if problem.task in relatives:
        return getattr(shrinkpath, relatives[problem.task]), {}
    options = {"family": problem.family, "weights": problem.weights, "offset": problem.offset}
    if problem.bound is not None:
        options.update(lower=-problem.bound, upper=problem.bound)
    if problem.group_size > 1:
        options["groups"] = np.arange(problem.X.shape[1]) // problem.group_size
    if problem.l1_ratio in (0, 1):
        return shrinkpath.Lasso if problem.l1_ratio else shrinkpath.Ridge, options
    return shrinkpath.ElasticNet, {**options, "l1_ratio": problem.l1_ratio}


def formula_and_frame(problem):
    responses = pd.DataFrame(problem.y).add_prefix("y")
    left = {"cox": "Surv({})", "mgaussian": "cbind({})"}.get(problem.family, "{}")
    return left.format(", ".join(responses)) + " ~ .", pd.concat([responses, problem.predictors()], axis=1)


def _prepare_estimator(problem):
    from shrinkpath.estimators import ElasticNetRegressor

    X = _in_order(problem)

    def run():
        estimator = ElasticNetRegressor(alpha=problem.lambdas[0], l1_ratio=problem.l1_ratio)
        return estimator.fit(X, problem.y, sample_weight=problem.weights)

    return run, lambda fitted: single_response(problem.lambdas, fitted.intercept_, fitted.coef_[:, None])
