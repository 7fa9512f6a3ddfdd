# Local false discovery rates by ncvreg, and robust errors by sandwich and survival, on simulated data.
# Run from the repository's root: Rscript tests/reference/make_inference.R
library(survival)
source("tests/reference/write_results.R")
set.seed(1)

n <- 200
X <- matrix(round(rnorm(n * 12), 2), n, dimnames = list(NULL, paste0("x", 1:12)))
eta <- drop(X[, 1:6] %*% c(0.6, -0.45, 0.35, -0.3, 0.25, 0.2))
data <- data.frame(
  X, gaussian = round(eta / 1.5 + rnorm(n), 2), binomial = rbinom(n, 1, plogis(1.5 * eta)),
  poisson = rpois(n, exp(eta / 2)), time = rank(rexp(n, exp(eta))), event = rbinom(n, 1, 0.7),
  weight = round(runif(n, 0.1, 2), 2), group = sample(1:25, n, TRUE)
)

local_rates <- function(family, lambda = 0.03) {
  lambdas <- lambda * 2^(4:0)
  fit <- if (family == "cox") {
    ncvreg::ncvsurv(X, Surv(data$time, data$event), penalty = "lasso", lambda = lambdas, eps = 1e-12)
  } else {
    ncvreg::ncvreg(X, data[[family]], family, penalty = "lasso", lambda = lambdas, eps = 1e-12)
  }
  table <- ncvreg::local_mfdr(fit, lambda, method = "kernel")
  list(lambda = lambda, coef = table$Estimate, z = table$z, local_fdr = table$mfdr)
}

errors <- function(covariance) unname(sqrt(diag(covariance)))
exact <- glm.control(1e-12)
least_squares <- lm(gaussian ~ x1 + x2 + x3, data)
weighted <- lm(gaussian ~ x1 + x2 + x3, data, weights = weight)
sampled <- function(family) {
  fit <- glm(reformulate(c("x1", "x2"), family), paste0("quasi", family), data, weights = weight, control = exact)
  errors(sandwich::vcovHC(fit, "HC0"))
}
hazards <- function(ties) errors(vcov(coxph(Surv(time %/% 10, event) ~ x1 + x2, data, weights = weight, ties = ties)))

write_results(
  list(
    data = as.list(data),
    local = lapply(setNames(nm = c("gaussian", "binomial", "poisson", "cox")), local_rates),
    hc2 = errors(sandwich::vcovHC(least_squares, "HC2")),
    weighted_hc2 = errors(sandwich::vcovHC(weighted, "HC2")),
    cr2 = errors(sandwich::vcovCL(least_squares, ~group, "HC2")),
    sampled = lapply(setNames(nm = c("binomial", "poisson")), sampled),
    cox = lapply(setNames(nm = c("efron", "breslow")), hazards)
  ),
  "inference.json", c("ncvreg", "sandwich", "survival")
)
