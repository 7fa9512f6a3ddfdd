"""Store adelie 1.1.52's group lasso and group elastic net on the stored synthetic data.

adelie needs NumPy 1, so run this in its own environment: .peers/adelie/bin/python tests/reference/make_adelie.py
"""

import json
from pathlib import Path

import adelie
import numpy as np

HERE, SIZE, LAMBDAS = Path(__file__).parent, 2, [0.3, 0.1, 0.03]
stored = json.loads((HERE / "glmnet.json").read_text())
X, y = (np.array(stored["data"][name], float) for name in ("X", "continuous"))
X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
responses = {"gaussian": y, "binomial": 1.0 * (y > np.median(y))}

fits = {}
for family, response in responses.items():
    for l1_ratio in (1, 0.5):
        # adelie puts a group's factor on the ridge term too, so the factor and the mix are restated.
        factor = l1_ratio * np.sqrt(SIZE) + (1 - l1_ratio)
        state = adelie.grpnet(
            X,
            getattr(adelie.glm, family)(response),
            groups=np.arange(0, X.shape[1], SIZE),
            alpha=l1_ratio * np.sqrt(SIZE) / factor,
            penalty=np.full(X.shape[1] // SIZE, factor),
            lmda_path=np.array(LAMBDAS),
            early_exit=False,
            progress_bar=False,
            tol=1e-18,
            irls_tol=1e-14,
        )
        coefs = np.c_[state.intercepts, state.betas.toarray()].T.round(10).tolist()
        fits[f"{family}-{l1_ratio}"] = {"family": family, "l1_ratio": l1_ratio, "lambdas": LAMBDAS, "coefs": coefs}
(HERE / "adelie.json").write_text(json.dumps(fits) + "\n")
