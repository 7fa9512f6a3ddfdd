# Writes glmnet.json and lars.json. From the repository root, after benchmarks/setup_peers.sh:
#   .peers/r/bin/Rscript tests/reference/make_glmnet.R
# A case is described in shrinkpath's terms; `glmnet_arguments` says the same thing in glmnet's.
suppressMessages(library(glmnet))
source("tests/reference/write_results.R")
glmnet.control(thresh = 1e-24, maxit = 1e7, epsnr = 1e-15, mxitnr = 200, mxit = 1000)

# Data ------------------------------------------------------------------------------------------
set.seed(1)
n <- 120
correlated <- function(n, p) matrix(rnorm(n * p), n) + 0.7 * rnorm(n)
Z <- correlated(n, 6)
eta <- drop(Z %*% c(0.9, -0.7, 0.4, 0, 0, -0.2))
etas <- cbind(eta, Z[, 2] - 0.5 * Z[, 4], 0.6 * Z[, 5], deparse.level = 0)
mu <- exp(0.5 + eta / 2)
trials <- sample(2:8, n, replace = TRUE)
time <- round(0.01 + rexp(n, exp(eta) / 5), 5)
days <- ceiling(time)
event <- rbinom(n, 1, 0.75)
wide <- round(correlated(30, 60), 2)

data <- list(
  # Unequal means and scales, so that a mistake in standardising shows.
  X = round(t(t(Z) * c(1, 2, 0.5, 1, 3, 1) + c(0, 1, -1, 2, 0, 0.5)), 3),
  continuous = round(1 + 2 * eta + rnorm(n, sd = 1.5), 3),
  binary = rbinom(n, 1, plogis(eta)),
  trials = trials,
  proportion = rbinom(n, trials, plogis(eta)) / trials,
  count = rnbinom(n, size = 4, mu = mu),
  positive = round(rgamma(n, 4, 4 / mu), 3),
  amount = round(rgamma(n, rpois(n, mu), 1), 3),
  class = max.col(etas - log(matrix(rexp(3 * n), n))) - 1,
  responses = round(etas + matrix(rnorm(3 * n), n), 3),
  untied = unname(cbind(time, event)),
  tied = unname(cbind(days, event)),
  start_stop = unname(cbind(floor(days * runif(n, 0, 0.7)), days, event)),
  weight = round(runif(n, 0.3, 3), 2),
  offset = round(rnorm(n, sd = 0.3), 2),
  stratum = sample(3, n, replace = TRUE),
  fold = sample(rep(1:5, length.out = n)),
  X_wide = wide,
  continuous_wide = round(drop(wide[, 1:4] %*% c(2, -2, 1, -1)) + rnorm(30), 3),
  # Little noise: on a heavier tail, glmnet's Fisher scoring does not settle for the inverse Gaussian.
  waiting_time = round(statmod::rinvgauss(n, mean = exp(eta / 4), dispersion = 0.05), 3)
)

# Cases -----------------------------------------------------------------------------------------
case <- function(family, y, ..., X = "X") list(family = family, X = X, y = y, ...)
gaussian_case <- function(...) case("gaussian", "continuous", ...)
factors <- c(0, 1, 2, 0.5, 1, 3)

path_cases <- list(
  lasso = gaussian_case(),
  elastic_net = gaussian_case(l1_ratio = 0.4),
  ridge = gaussian_case(l1_ratio = 0),
  weights = gaussian_case(l1_ratio = 0.4, weights = "weight"),
  offset = gaussian_case(l1_ratio = 0.4, offset = "offset"),
  penalty_factors = gaussian_case(l1_ratio = 0.4, penalty_factor = factors),
  bounds = gaussian_case(lower = -0.3, upper = 1.2),
  nonnegative = gaussian_case(l1_ratio = 0.4, lower = 0),
  unstandardized = gaussian_case(l1_ratio = 0.4, standardize = FALSE),
  no_intercept = gaussian_case(l1_ratio = 0.4, intercept = FALSE),
  wide = case("gaussian", "continuous_wide", X = "X_wide"),
  wide_elastic_net = case("gaussian", "continuous_wide", X = "X_wide", l1_ratio = 0.4),
  logit = case("binomial", "binary"),
  logit_ridge = case("binomial", "binary", l1_ratio = 0),
  logit_options = case(
    "binomial", "binary",
    l1_ratio = 0.4, weights = "weight", offset = "offset", penalty_factor = factors, lower = -0.2, upper = 2
  ),
  proportions = case("binomial", "proportion", weights = "trials"),
  probit = case("probit", "binary"),
  cloglog = case("cloglog", "binary", l1_ratio = 0.4),
  poisson = case("poisson", "count"),
  poisson_options = case("poisson", "count", l1_ratio = 0.4, weights = "weight", offset = "offset"),
  gamma = case("gamma", "positive"),
  inverse_gaussian = case("inverse_gaussian", "waiting_time"),
  tweedie = case("tweedie_1.5", "amount", l1_ratio = 0.4, weights = "weight"),
  negative_binomial = case("negative_binomial_4", "count", offset = "offset"),
  multinomial = case("multinomial", "class"),
  multinomial_elastic_net = case("multinomial", "class", l1_ratio = 0.4, weights = "weight"),
  multinomial_grouped = case("multinomial_grouped", "class"),
  mgaussian = case("mgaussian", "responses"),
  mgaussian_elastic_net = case("mgaussian", "responses", l1_ratio = 0.4, weights = "weight"),
  cox_untied = case("cox_efron", "untied"),
  cox_offset = case("cox_efron", "untied", l1_ratio = 0.4, offset = "offset"),
  cox_efron = case("cox_efron", "tied"),
  cox_breslow = case("cox_breslow", "tied"),
  cox_efron_weights = case("cox_efron", "tied", weights = "weight"),
  cox_breslow_weights = case("cox_breslow", "tied", weights = "weight"),
  cox_strata = case("cox_efron", "tied", strata = "stratum"),
  cox_start_stop = case("cox_efron", "start_stop"),
  cox_start_stop_strata = case("cox_breslow", "start_stop", strata = "stratum", weights = "weight")
)

# Cox deviance is compared under Breslow's rule only, since cv.glmnet scores every fit by that rule.
cv_cases <- list(
  gaussian_mse = list(model = "lasso", metric = "mse"),
  gaussian_mae = list(model = "lasso", metric = "mae"),
  gaussian_weights = list(model = "weights", metric = "mse"),
  gaussian_ridge = list(model = "ridge", metric = "mse"),
  gaussian_wide = list(model = "wide", metric = "mse"),
  binomial_deviance = list(model = "logit", metric = "deviance"),
  binomial_mse = list(model = "logit", metric = "mse"),
  binomial_mae = list(model = "logit", metric = "mae"),
  binomial_class = list(model = "logit", metric = "class"),
  binomial_auc = list(model = "logit", metric = "auc"),
  poisson_deviance = list(model = "poisson_options", metric = "deviance"),
  gamma_deviance = list(model = "gamma", metric = "deviance"),
  multinomial_deviance = list(model = "multinomial", metric = "deviance"),
  multinomial_class = list(model = "multinomial", metric = "class"),
  mgaussian_mse = list(model = "mgaussian", metric = "mse"),
  cox_deviance = list(model = "cox_breslow", metric = "deviance"),
  cox_concordance = list(model = "cox_untied", metric = "concordance")
)

families <- list(
  probit = list(family = binomial("probit")),
  cloglog = list(family = binomial("cloglog")),
  gamma = list(family = Gamma("log")),
  inverse_gaussian = list(family = inverse.gaussian("log")),
  tweedie_1.5 = list(family = statmod::tweedie(var.power = 1.5, link.power = 0)),
  negative_binomial_4 = list(family = MASS::negative.binomial(4)),
  multinomial_grouped = list(family = "multinomial", type.multinomial = "grouped"),
  cox_efron = list(family = "cox", cox.ties = "efron"),
  cox_breslow = list(family = "cox", cox.ties = "breslow")
)

glmnet_arguments <- function(case) {
  column <- function(field) if (!is.null(case[[field]])) data[[case[[field]]]]
  y <- column("y")
  if (case$y == "proportion") y <- cbind(1 - y, y)
  if (startsWith(case$family, "cox")) y <- do.call(survival::Surv, unname(as.list(as.data.frame(y))))
  if (!is.null(case$strata)) y <- stratifySurv(y, column("strata"))
  arguments <- list(
    x = column("X"), y = y, weights = column("weights"), offset = column("offset"), alpha = case$l1_ratio,
    penalty.factor = case$penalty_factor, lower.limits = case$lower, upper.limits = case$upper,
    standardize = case$standardize, intercept = case$intercept
  )
  c(Filter(Negate(is.null), arguments), families[[case$family]] %||% list(family = case$family))
}

# Results ---------------------------------------------------------------------------------------
# One row a coefficient, class after class; one column a λ.
stacked <- function(coefs) unname(as.matrix(if (is.list(coefs)) do.call(rbind, coefs) else coefs))

# Values from the default grid, without its first: glmnet does not solve that one at its label.
spread_over <- function(grid, count) signif(grid[round(seq(3, length(grid), length.out = count))], 6)

path_result <- function(case) {
  arguments <- glmnet_arguments(case)
  grid <- do.call(glmnet, arguments)$lambda
  lambdas <- spread_over(grid, 6)
  fit <- do.call(glmnet, c(arguments, list(lambda = lambdas)))
  stopifnot(length(fit$lambda) == length(lambdas))
  list(model = case, grid = grid, lambdas = lambdas, coefs = stacked(coef(fit)), dev_ratio = fit$dev.ratio)
}
paths <- lapply(path_cases, path_result)

cross_validate <- function(model, ...) {
  arguments <- glmnet_arguments(path_cases[[model]])
  folds <- if (nrow(arguments$x) == n) data$fold else rep(1:5, length.out = nrow(arguments$x))
  lambdas <- spread_over(paths[[model]]$grid, 15)
  cv <- do.call(cv.glmnet, c(arguments, list(lambda = lambdas, foldid = folds, ...)))
  list(cv = cv, setting = list(model = path_cases[[model]], folds = folds, lambdas = lambdas))
}

cv_result <- function(case) {
  run <- cross_validate(case$model, type.measure = sub("concordance", "C", case$metric))
  # glmnet adds up a binomial error over both classes, which doubles it.
  copies <- if (run$setting$model$family == "binomial" && case$metric %in% c("mse", "mae")) 2 else 1
  c(run$setting, list(
    metric = case$metric, mean = unname(run$cv$cvm) / copies, se = unname(run$cv$cvsd) / copies,
    lambda_min = run$cv$lambda.min, lambda_1se = run$cv$lambda.1se
  ))
}

relaxed_result <- function(model) {
  gammas <- c(0, 0.25, 0.5, 0.75, 1)
  run <- cross_validate(model, relax = TRUE, gamma = gammas)
  by_gamma <- Map(function(gamma, curve) {
    coefs <- stacked(coef(run$cv$glmnet.fit, gamma = gamma))
    list(gamma = gamma, coefs = coefs, mean = unname(curve$cvm), se = unname(curve$cvsd))
  }, gammas, run$cv$relaxed$statlist)
  c(run$setting, list(by_gamma = by_gamma), run$cv$relaxed[c("lambda.min", "gamma.min")])
}

write_results(
  list(
    data = data, paths = paths, cv = lapply(cv_cases, cv_result),
    relaxed = lapply(setNames(nm = c("lasso", "elastic_net", "logit")), relaxed_result)
  ),
  "glmnet.json", "glmnet"
)

# Exact paths -----------------------------------------------------------------------------------
# Both packages scale columns to unit length and sum the loss, so their knots are restated for
# unit variance and a mean loss. `actions` numbers columns from 1, negated when a column leaves.
fractions <- c(0.1, 0.3, 0.6, 0.9)
exact_result <- function(X, y, ridge) {
  x <- data[[X]]
  if (ridge == 0) {
    fit <- lars::lars(x, data[[y]], type = "lasso")
    knots <- c(fit$lambda, 0)
    coefs <- coef(fit)
  } else {
    fit <- elasticnet::enet(x, data[[y]], lambda = ridge)
    knots <- fit$penalty / 2
    coefs <- matrix(0, length(knots), ncol(x))
    coefs[, fit$allset] <- fit$beta.pure
  }
  list(
    X = X, y = y, ridge = ridge, knots = unname(knots) / sqrt(nrow(x)),
    actions = unname(unlist(fit$actions[seq_len(length(knots) - 1)])), slopes = unname(t(coefs[, ])),
    fractions = fractions, fitted_at_fractions = unname(predict(fit, x, s = fractions, mode = "fraction")$fit)
  )
}

write_results(
  list(paths = list(
    lasso = exact_result("X", "continuous", 0),
    elastic_net = exact_result("X", "continuous", 0.1),
    wide_lasso = exact_result("X_wide", "continuous_wide", 0),
    wide_elastic_net = exact_result("X_wide", "continuous_wide", 0.5)
  )),
  "lars.json", c("lars", "elasticnet")
)
