# Time glmnet: Rscript run_glmnet.R PROBLEM RESULT SETTINGS. The file format is described in problem.py.
# A problem that comes without a grid is solved on glmnet's default one, which the other contenders then get.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
settings <- jsonlite::fromJSON(arguments[3])

read_problem <- function(directory) {
  fields <- jsonlite::fromJSON(file.path(directory, "fields.json"))
  for (name in names(Filter(is.list, fields))) {
    shape <- fields[[name]]$shape
    values <- readBin(file.path(directory, name), "double", prod(shape))
    if (length(shape) > 1) dim(values) <- shape
    fields[[name]] <- values
  }
  if (!is.null(fields$X_data)) {
    fields$X <- sparseMatrix(
      i = fields$X_indices, p = fields$X_indptr, x = fields$X_data, index1 = FALSE,
      dims = c(NROW(fields$y), length(fields$X_indptr) - 1)
    )
  }
  fields
}

write_solution <- function(fit, seconds, directory) {
  slopes <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercepts <- matrix(if (is.null(fit$a0)) 0 else fit$a0, length(slopes), length(fit$lambda))
  coefs <- array(0, c(1 + nrow(slopes[[1]]), dim(intercepts)))
  for (k in seq_along(slopes)) coefs[, k, ] <- rbind(intercepts[k, ], as.matrix(slopes[[k]]))
  dir.create(directory, showWarnings = FALSE)
  writeBin(fit$lambda, file.path(directory, "lambdas"))
  writeBin(as.vector(coefs), file.path(directory, "coefs"))
  fields <- list(
    lambdas = list(shape = I(length(fit$lambda))), coefs = list(shape = dim(coefs)), seconds = seconds
  )
  jsonlite::write_json(fields, file.path(directory, "fields.json"), auto_unbox = TRUE, digits = NA)
}

problem <- read_problem(arguments[1])
is_cox <- problem$family == "cox"
y <- if (is_cox) survival::Surv(problem$y[, 1], problem$y[, 2]) else problem$y
family <- if (problem$family == "gamma") Gamma("log") else problem$family
bound <- if (is.null(problem$bound)) Inf else problem$bound
# Without ties the two rules are the same model, and Breslow's is the cheaper.
ties <- if (is_cox && anyDuplicated(problem$y[, 1])) "efron" else "breslow"
if (!is.null(settings$thresh)) glmnet.control(thresh = settings$thresh, epsnr = settings$thresh, maxit = 1e8)

design <- function() problem$X
if (!is.null(problem$factors)) {
  frame <- data.frame(x = problem$X, f = lapply(as.data.frame(problem$factors), factor))
  design <- function() sparse.model.matrix(~., frame)[, -1]
}

fit_with <- function(fitter, ...) {
  fitter(
    design(), y, family = family, weights = problem$weights, offset = problem$offset,
    alpha = problem$l1_ratio, lower.limits = -bound, upper.limits = bound, cox.ties = ties, ...
  )
}

lambdas <- problem$lambdas
if (is.null(lambdas)) {
  lambdas <- fit_with(glmnet)$lambda
  if (problem$task == "single") lambdas <- lambdas[ceiling(length(lambdas) / 2)]
}

run <- function() {
  if (!problem$task %in% c("cv", "relaxed")) return(fit_with(glmnet, lambda = lambdas))
  relax <- problem$task == "relaxed"
  fit_with(cv.glmnet, lambda = lambdas, foldid = problem$folds + 1, relax = relax)$glmnet.fit
}

times <- c()
while (length(times) < 2 || (sum(times[-1]) < settings$budget && length(times) <= 1000)) {
  start <- Sys.time()
  fit <- run()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
write_solution(fit, min(times), arguments[2])
