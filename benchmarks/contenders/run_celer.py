from celer import celer_path

from benchmarks.contenders.centring import centred


def prepare(problem):
    X, y, with_intercepts = centred(problem)

    def run():
        return celer_path(X, y, "lasso", alphas=problem.lambdas, l1_ratio=problem.l1_ratio)

    return run, lambda result: with_intercepts(*result[:2])
