"""Seeded data for every family. A family is named as in `oracle`."""

import numpy as np
from scipy import special

from shrinkpath import families

FAMILIES = {
    "gaussian": families.Gaussian(),
    "binomial": families.Binomial(),
    "binomial:probit": families.Binomial("probit"),
    "binomial:cloglog": families.Binomial("cloglog"),
    "poisson": families.Poisson(),
    "gamma": families.Gamma(),
    "inverse_gaussian": families.InverseGaussian(),
    "tweedie:1.5": families.Tweedie(1.5),
    "negative_binomial:2": families.NegativeBinomial(2),
    "multinomial": families.Multinomial(),
    "multinomial:grouped": families.Multinomial(grouped=True),
    "mgaussian": families.MultiGaussian(),
    "cox": families.Cox(),
    "cox:breslow": families.Cox("breslow"),
}


def predictors(rng, n, p, correlation=0.0, density=1.0):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(size=(n, 1))
    return (X + rng.normal(size=p)) * rng.uniform(0.3, 3, p) * (rng.random((n, p)) < density)


def response(rng, X, family, classes=3):
    n, p = X.shape
    eta = X[:, :5] @ rng.normal(size=(min(p, 5), classes))
    eta = (eta - eta.mean(axis=0)) / (eta.std(axis=0) + 1e-9)
    signal = eta[:, 0]
    match family.partition(":")[0]:
        case "gaussian":
            return 3 + 2 * signal + rng.normal(size=n)
        case "mgaussian":
            return eta + rng.normal(size=eta.shape)
        case "binomial":
            return np.r_[0, 1, rng.random(n - 2) < special.expit(signal[2:])].astype(float)
        case "multinomial":
            return np.r_[np.arange(classes), (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)[classes:]]
        case "poisson":
            return rng.poisson(np.exp(1 + signal / 2)).astype(float)
        case "negative_binomial":
            return rng.poisson(rng.gamma(2, np.exp(1 + signal / 2) / 2)).astype(float)
        case "tweedie":
            return rng.gamma(rng.poisson(np.exp(0.5 + signal / 2)))
        case "cox":
            time = np.ceil(20 * rng.exponential(np.exp(-signal)))
            return np.c_[time, np.r_[1, 1, rng.random(n - 2) < 0.7]]
    return rng.gamma(8, np.exp(signal / 3) / 8)


def dataset(family="gaussian", n=120, p=8, seed=0, **structure):
    rng = np.random.default_rng(seed)
    X = predictors(rng, n, p, **structure)
    return X, response(rng, X, family)
