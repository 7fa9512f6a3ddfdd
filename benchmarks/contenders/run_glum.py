import numpy as np
from glum import GeneralizedLinearRegressor

from benchmarks.problem import single_response


def prepare(problem):
    has_factors = problem.factors is not None
    X = problem.predictors() if has_factors else problem.X

    def run():
        model = GeneralizedLinearRegressor(
            family=problem.family,
            alpha=list(problem.lambdas),
            alpha_search=True,
            l1_ratio=problem.l1_ratio,
            scale_predictors=has_factors,
            drop_first=has_factors,
        )
        return model.fit(X, problem.y, sample_weight=problem.weights, offset=problem.offset)

    def to_solution(model):
        return single_response(problem.lambdas, model.intercept_path_, np.transpose(model.coef_path_))

    return run, to_solution
