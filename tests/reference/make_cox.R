# coxph's results on simulated data. Run from the repository's root: Rscript tests/reference/make_cox.R
library(survival)
source("tests/reference/write_results.R")
set.seed(1)

results_of <- function(formula, data, ...) {
  fit <- coxph(formula, data, robust = FALSE, control = coxph.control(eps = 1e-11, iter.max = 100), ...)
  list(coef = I(unname(coef(fit))), std_error = I(unname(sqrt(diag(vcov(fit))))))
}

# Twenty periods of 100 rows. The hazard is exp(z), and the tests add a trend over the periods to z.
trend <- data.frame(period = rep(0:19, each = 100), z = round(rnorm(2000), 2))
duration <- ceiling(1000 * rexp(2000, exp(trend$z)))
trend$event <- as.integer(duration < 1000)
trend$stop <- 1000 * trend$period + pmin(duration, 1000)

# The durations are tenths, each with its own rounding error.
rounded <- data.frame(entry = sample(1:900, 80), x = round(rnorm(80), 2), event = rbinom(80, 1, 0.8))
rounded$exit <- rounded$entry + ceiling(4 * rexp(80, exp(rounded$x)))

tied <- data.frame(
  start = sample(0:6, 40, TRUE), x = round(rnorm(40), 2), z = round(rnorm(40), 2), event = rbinom(40, 1, 0.7),
  group = sample(1:2, 40, TRUE), weight = sample(1:8, 40, TRUE) / 4
)
tied$stop <- tied$start + sample(1:5, 40, TRUE)
scores <- function(formula) {
  lapply(c(efron = "efron", breslow = "breslow"), function(ties) {
    fit <- coxph(formula, tied, weights = weight, ties = ties, model = TRUE)
    list(coef = unname(coef(fit)), residuals = unname(residuals(fit, "score", weighted = TRUE)))
  })
}

write_results(
  list(
    trend = c(list(data = as.list(trend)), results_of(Surv(1000 * period, stop, event) ~ z, trend)),
    rounded = list(
      data = as.list(rounded),
      duration = results_of(Surv(exit / 10 - entry / 10, event) ~ x, rounded),
      interval = results_of(Surv(entry %% 7 * 0.1, (entry %% 7 + exit - entry) / 10, event) ~ x, rounded)
    ),
    scores = list(
      data = as.list(tied),
      right = scores(Surv(stop, event) ~ x + z + strata(group)),
      counting = scores(Surv(start, stop, event) ~ x + z + strata(group))
    )
  ),
  "cox.json", "survival"
)
