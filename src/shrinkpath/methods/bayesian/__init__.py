"""The Bayesian lasso and the horseshoe: the rows reduced, the chains, and the test of their convergence."""
