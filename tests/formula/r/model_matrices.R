# Writes data.csv and model_matrices.json.gz. Run it in this folder: Rscript model_matrices.R
library(splines)
set.seed(1)
n <- 24
data <- data.frame(
  y = round(rnorm(n), 2), x = round(rnorm(n), 2), z = round(runif(n, 0.2, 3), 2),
  k = sample(rep(1:4, n / 4)), g = rep(c("b", "a", "c"), n / 3), h = rep(c("v", "u"), each = n / 2),
  Sepal.Length = round(runif(n, 4, 8), 1), w = replace(round(rnorm(n), 2), c(3, 17), NA)
)
write.csv(data, "data.csv", row.names = FALSE, quote = FALSE)

numbers <- function(x) paste0("[", paste(sprintf("%.12g", x), collapse = ","), "]")
entries <- vapply(readLines("formulas.txt"), function(text) {
  frame <- suppressWarnings(model.frame(as.formula(text), data))
  design <- model.matrix(terms(frame), frame)
  design <- design[, colnames(design) != "(Intercept)", drop = FALSE]
  sprintf(
    '%s: {"columns": [%s], "response": %s, "offset": %s}', encodeString(text, quote = '"'),
    paste(apply(design, 2, numbers), collapse = ","), numbers(model.response(frame)), numbers(model.offset(frame))
  )
}, "")
out <- gzfile("model_matrices.json.gz", "w")
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), out)
close(out)
