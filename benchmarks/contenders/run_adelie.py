import adelie
import numpy as np
from scipy import sparse

from benchmarks.problem import Solution


def prepare(problem, threads, **tolerances):
    p, size = problem.X.shape[1], problem.group_size
    # adelie puts a group's factor on the ridge term too, so the factor and the mix are restated.
    lasso_part = problem.l1_ratio * np.sqrt(size)
    factor = lasso_part + (1 - problem.l1_ratio)
    y = np.ascontiguousarray(problem.y)

    def run():
        wrap = adelie.matrix.sparse if sparse.issparse(problem.X) else adelie.matrix.dense
        X = wrap(problem.X, n_threads=threads)
        shares = problem.row_shares()
        path = solve(X, shares)
        if problem.task == "cv":
            # cv_grpnet takes neither folds nor a grid. Like it, hold rows out by giving them no weight.
            for fold in np.unique(problem.folds):
                held_out = problem.folds == fold
                trained = solve(X, shares * ~held_out)
                etas = adelie.diagnostic.predict(X, trained.betas, trained.intercepts, n_threads=threads)
                test_loss = _loss(problem.family, y, shares * held_out)
                for eta in etas:
                    test_loss.loss(eta)
        return path

    def solve(X, weights):
        boxes = None
        if problem.bound is not None:
            limit = np.full(size, problem.bound)
            boxes = [adelie.constraint.box(-limit, limit) for _ in range(p // size)]
        return adelie.grpnet(
            X,
            _loss(problem.family, y, weights),
            constraints=boxes,
            groups=np.arange(0, p, size),
            alpha=lasso_part / factor,
            penalty=np.full(p // size, factor / _loss_divisor(problem)),
            lmda_path=problem.lambdas,
            intercept=problem.family != "cox",
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
            **tolerances,
        )

    def to_solution(state):
        count = len(state.lmdas)
        intercepts = np.reshape(state.intercepts, (count, 1, -1))
        slopes = state.betas.toarray().reshape(count, p, -1)
        coefs = np.concatenate([intercepts, slopes], axis=1)
        return Solution(np.asarray(state.lmdas), np.moveaxis(coefs, 0, 2))

    return run, to_solution


def _loss_divisor(problem):
    """adelie averages the loss over responses, where the others sum it."""
    return problem.y.shape[1] if problem.family == "mgaussian" else 1


def _loss(family, y, weights):
    weights = weights / weights.sum()
    if family == "cox":
        return adelie.glm.cox(np.zeros(len(y)), y[:, 0].copy(), y[:, 1].copy(), weights=weights)
    return getattr(adelie.glm, "multigaussian" if family == "mgaussian" else family)(y, weights=weights)
