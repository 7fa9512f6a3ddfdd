# The glmnet side of each row in docs/migration.md.
# Run from the repository's root: Rscript tests/reference/make_migration.R
library(glmnet)
library(survival)
source("tests/reference/write_results.R")
set.seed(1)
glmnet.control(thresh = 1e-14)

n <- 80
x <- round(matrix(rnorm(n * 6), n) %*% chol(toeplitz(0.4^(0:5))) %*% diag(c(1, 3, 0.5, 2, 1, 1)) + 1, 2)
eta <- drop(scale(x) %*% c(1, -0.8, 0.5, 0, 0.3, 0))
y <- round(2 * eta + rnorm(n) + 3, 2)
event <- rbinom(n, 1, plogis(eta))
successes <- rbinom(n, 4, plogis(eta))
count <- rpois(n, exp(eta / 2))
class <- cut(eta + rnorm(n), 3, labels = FALSE)
time <- ceiling(5 * rexp(n, exp(eta)))
died <- rbinom(n, 1, 0.8)
g <- sample(c("a", "b", "c"), n, TRUE)
w <- sample(1:4, n, TRUE) / 2
off <- round(rnorm(n) / 3, 2)
id <- rep(1:4, n / 4)
grid <- c(0.2, 0.1, 0.05, 0.01)

plain <- function(values) unname(as.matrix(values))
coefs <- function(...) plain(coef(glmnet(..., lambda = grid)))
curve <- function(...) {
  cv <- cv.glmnet(..., foldid = id, lambda = grid, keep = TRUE)
  list(
    mean = cv$cvm, se = cv$cvsd, nonzero = unname(cv$nzero), chosen = c(cv$lambda.min, cv$lambda.1se),
    coef = drop(plain(coef(cv))), held_out = plain(cv$fit.preval)
  )
}
fit <- glmnet(x, y)
logistic <- glmnet(x, event, family = "binomial", lambda = grid)
cox <- glmnet(x, Surv(time, died), family = "cox", lambda = grid)
relaxed <- cv.glmnet(x, y, foldid = id, lambda = grid, relax = TRUE)
curves <- survfit(cox, s = 0.1, x = x, y = Surv(time, died), newx = x[1:2, ])
at_fit <- coxph(Surv(time, died) ~ x, ties = "breslow", init = drop(plain(coef(cox, s = 0.1))), iter.max = 0)
breslow <- survfit(at_fit, data.frame(x = I(x[1:2, ])))

write_results(
  list(
    data = list(
      x = x, y = y, event = event, successes = successes, count = count, class = class, time = time, died = died,
      g = g, w = w, off = off, id = id, grid = grid
    ),
    coefs = list(
      formula = coefs(model.matrix(y ~ ., data.frame(y, x, g))[, -1], y),
      ridge = coefs(x, y, alpha = 0), mix = coefs(x, y, alpha = 0.3),
      options = coefs(x, count, family = "poisson", weights = w, offset = off, standardize = FALSE),
      no_intercept = coefs(x, y, intercept = FALSE),
      limits = coefs(x, y, penalty.factor = c(0, 1, 2, 1, 3, 1), lower.limits = -0.3, upper.limits = 1.5),
      exclude = coefs(x, y, exclude = 2, penalty.factor = c(3, 1, 2, 1, 3, 1)),
      counts = coefs(x, cbind(4 - successes, successes), family = "binomial"),
      cox = plain(coef(cox)),
      grouped = plain(coef(glmnet(x, class, "multinomial", type.multinomial = "grouped", lambda = grid))[[2]])
    ),
    path = list(
      lambda = fit$lambda, nonzero = fit$df, explained = fit$dev.ratio, coefs = plain(coef(fit)),
      norm = unname(colSums(abs(fit$beta))), short = glmnet(x, y, nlambda = 8, lambda.min.ratio = 0.1)$lambda,
      dfmax = glmnet(x, y, dfmax = 2)$df, exact = drop(plain(coef(fit, s = 0.123, exact = TRUE, x = x, y = y)))
    ),
    cv = list(
      mse = curve(x, y), auc = curve(x, event, family = "binomial", type.measure = "auc"),
      binomial_mse = curve(x, event, family = "binomial", type.measure = "mse"),
      binomial_mae = curve(x, event, family = "binomial", type.measure = "mae"),
      concordance = curve(x, Surv(time, died), family = "cox", type.measure = "C")
    ),
    relaxed = list(
      coef = drop(plain(coef(glmnet(x, y, lambda = grid, relax = TRUE), s = 0.2, gamma = 0.25))),
      mean = sapply(relaxed$relaxed$statlist, `[[`, "cvm")
    ),
    link = drop(predict(logistic, x, s = 0.1)),
    assessed = lapply(assess.glmnet(logistic, x, event, s = 0.1), as.numeric),
    confusion = matrix(confusion.glmnet(logistic, x, event, s = 0.1), 2),
    roc = plain(roc.glmnet(predict(logistic, x, s = 0.1), newy = event)),
    survival = list(times = curves$time, curves = plain(curves$surv), breslow = plain(breslow$surv)),
    unpenalised = drop(plain(coef(bigGlm(x, y))))
  ),
  "migration.json", "glmnet"
)
