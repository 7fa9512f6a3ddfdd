# Writes subsets.json. From the repository root, after benchmarks/setup_peers.sh:
#   .peers/r/bin/Rscript tests/reference/make_subsets.R
source("tests/reference/write_results.R")

# Least-angle regression, on correlated columns, where the lasso would drop some.
least_angle <- function(n, p, seed) {
  set.seed(seed)
  x <- round(matrix(rnorm(n * p), n) + 2 * rnorm(n) + outer(rnorm(n), rnorm(p)), 2)
  y <- round(drop(x[, 1:4] %*% c(2, -2, 1, 1)) + 2 * rnorm(n), 2)
  fit <- lars::lars(x, y, type = "lar")
  stopifnot(any(unlist(lars::lars(x, y)$actions) < 0))
  list(
    X = x, y = y, knots = c(fit$lambda, 0) / sqrt(n), actions = unname(unlist(fit$actions)),
    slopes = unname(t(coef(fit)[, ])), half = unname(coef(fit, s = 0.5, mode = "fraction"))
  )
}

# With k = 2 throughout, but made to go on to the end: the terms in the order that they move.
moves <- function(fit, scope, direction) {
  moved <- c()
  repeat {
    candidates <- if (direction == "forward") add.scope(formula(fit), scope) else drop.scope(formula(fit))
    if (!length(candidates)) return(moved)
    table <- if (direction == "forward") add1(fit, candidates) else drop1(fit, candidates)
    term <- candidates[which.min(table$AIC[-1])]
    fit <- update(fit, paste(". ~ .", if (direction == "forward") "+" else "-", term))
    moved <- c(moved, term)
  }
}
births <- MASS::birthwt
scope <- low ~ (age + lwt + smoke)^2 + factor(race) + ht + ui + factor(race):smoke
null <- glm(low ~ 1, binomial, births)
swiss_both <- MASS::stepAIC(lm(Fertility ~ ., swiss), trace = 0)

write_results(
  list(
    least_angle = list(tall = least_angle(30, 12, 2), wide = least_angle(12, 25, 1)),
    births = list(
      forward = moves(null, scope, "forward"),
      backward = moves(glm(scope, binomial, births), scope, "backward"),
      both = as.list(coef(MASS::stepAIC(null, scope, direction = "both", trace = 0)))
    ),
    swiss = as.list(coef(swiss_both))
  ),
  "subsets.json", c("lars", "MASS")
)
