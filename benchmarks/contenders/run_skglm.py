from skglm import ElasticNet

from benchmarks.contenders.centring import centred


def prepare(problem):
    X, y, with_intercepts = centred(problem)

    def run():
        return ElasticNet(l1_ratio=problem.l1_ratio, fit_intercept=False).path(X, y, problem.lambdas)

    return run, lambda result: with_intercepts(*result[:2])
