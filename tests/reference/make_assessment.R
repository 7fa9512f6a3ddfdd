# Scores from pROC, survival and glm, and treatment effects from hdm.
# Run from the repository's root: Rscript tests/reference/make_assessment.R
library(survival)
library(hdm)
source("tests/reference/write_results.R")
set.seed(1)

risk <- glm(type ~ ., binomial, MASS::Pima.tr)
held <- transform(MASS::Pima.te, y = as.integer(type == "Yes"), eta = predict(risk, MASS::Pima.te))
binomial_scores <- list(
  auc = as.numeric(pROC::ci.auc(held$y, held$eta, quiet = TRUE))[c(2, 1, 3)],
  brier = mean((held$y - plogis(held$eta))^2),
  calibration_slope = coef(glm(y ~ eta, binomial, held))[[2]],
  calibration_intercept = coef(glm(y ~ offset(eta), binomial, held))[[1]]
)

odd <- seq_len(nrow(veteran)) %% 2 == 1
cox <- coxph(Surv(time, status) ~ karno + age + celltype, veteran[odd, ], x = TRUE, model = TRUE)
held <- transform(veteran[!odd, ], eta = predict(cox, veteran[!odd, ]))
with_error <- function(found) c(found$concordance, sqrt(found$var))
cox_scores <- list(
  concordance = with_error(concordance(Surv(time, status) ~ eta, held, reverse = TRUE)),
  brier = sapply(c(30, 100, 200), function(t) {
    weights <- rttright(Surv(time, status) ~ 1, held, times = t + 0.5)
    weighted.mean(((held$time > t) - summary(survfit(cox, held), times = t)$surv)^2, t(weights))
  }),
  calibration_slope = coef(coxph(Surv(time, status) ~ eta, held))[[1]]
)
intervals <- transform(heart, w = 1 + id %% 3)
counting <- coxph(Surv(start, stop, event) ~ age + year + strata(surgery), intervals, weights = w)
cox_scores$counting <- with_error(concordance(counting))

# Correlated controls, noise that grows with the first, and a treatment that shares some of it.
n <- 120
x <- round(matrix(rnorm(n * 25), n) %*% chol(toeplitz(0.5^(0:24))), 2)
z <- round(matrix(rnorm(n * 6), n), 2)
shared <- rnorm(n)
d <- round(drop(x[, 1:4] %*% c(1, 0.6, 0, 0.5)) + z[, 1] + 0.7 * z[, 2] + shared, 2)
y <- round(0.5 * d + drop(x[, c(2, 7, 9)] %*% c(1, -1, 0.7)) + shared / 2 + rnorm(n) * (0.5 + abs(x[, 1]) / 2), 2)
selected <- rlassoEffect(x, y, d, method = "double selection")
instrumented <- rlassoIV(x, d, y, z, select.X = TRUE, select.Z = TRUE)
plugin <- rlasso(x, y)

write_results(
  list(
    binomial = binomial_scores, cox = cox_scores,
    treatment = list(
      x = x, z = z, d = d, y = y,
      selected = c(selected$alpha, selected$se), instrumented = c(instrumented$coefficients, instrumented$se),
      plugin_columns = unname(which(plugin$index)) - 1, plugin_penalties = drop(plugin$lambda) / (2 * n)
    )
  ),
  "assessment.json", c("survival", "pROC", "hdm")
)
