# ncvreg's least-squares paths. Run from the repository's root: Rscript tests/reference/make_ncvreg.R
library(ncvreg)
source("tests/reference/write_results.R")
set.seed(1)

simulated <- function(n, p, correlation) {
  X <- round(sqrt(1 - correlation) * matrix(rnorm(n * p), n) + sqrt(correlation) * rnorm(n), 2)
  list(X = X, y = round(drop(X[, 1:4] %*% c(2, -1.5, 1, 0.5)) + rnorm(n), 2))
}
data <- list(tall = simulated(100, 8, 0.3), wide = simulated(40, 60, 0.2))

# Past the locally convex part, two methods may rightly reach different stationary points.
path_of <- function(name, penalty, gamma, alpha = 1, factors = rep(1, ncol(data[[name]]$X))) {
  fit <- ncvreg(
    data[[name]]$X, data[[name]]$y, penalty = penalty, gamma = gamma, alpha = alpha, penalty.factor = factors,
    nlambda = 25, eps = 1e-12, max.iter = 1e6
  )
  convex <- if (is.null(fit$convex.min)) length(fit$lambda) else fit$convex.min - 1
  list(
    data = name, penalty = penalty, concavity = gamma, l1_ratio = alpha, factors = factors, lambdas = fit$lambda,
    convex = convex, coefs = unname(fit$beta[, seq_len(convex)])
  )
}

paths <- list(
  mcp_tall = path_of("tall", "MCP", 3),
  scad_tall = path_of("tall", "SCAD", 3.7),
  mcp_wide = path_of("wide", "MCP", 3),
  scad_wide = path_of("wide", "SCAD", 3.7),
  mcp_sharp = path_of("tall", "MCP", 1.8),
  mcp_net = path_of("tall", "MCP", 3, alpha = 0.6),
  scad_factors = path_of("tall", "SCAD", 3.7, factors = c(0, 2, 0.5, 1.5, 1, 1, 1, 1))
)
write_results(list(data = data, paths = paths), "ncvreg.json", "ncvreg")
