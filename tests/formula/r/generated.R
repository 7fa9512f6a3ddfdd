# Draws formulas from a grammar of R's operators, functions and argument styles, and stores R's model matrices.
# Run it in this folder: Rscript generated.R [seed] [count]. It writes typed.csv and generated.json.gz.
library(splines)
arguments <- as.integer(commandArgs(TRUE))
set.seed(2)
n <- 48
spread <- function(values) sample(rep_len(values, n))
with_gaps <- function(x) replace(x, sample(n, 3), NA)
data <- data.frame(
  y = round(rnorm(n), 1), x = round(rnorm(n), 2), z = spread(round(seq(0.05, 3, 0.1), 2)),
  w = with_gaps(round(rnorm(n), 1)), p = spread(c(0.001, 0.1, 0.3, 0.1 + 0.2, 8, 10, 1000)),
  k = spread(c(2L, 3L, 5L, 10L)), m = with_gaps(spread(1:3)),
  b = spread(c(TRUE, FALSE)), l = with_gaps(spread(c(TRUE, FALSE))),
  g = spread(c("b", "a", "c")), h = with_gaps(spread(c("v", "u"))), s = spread(c("2", "10", "3.5")),
  f = factor(spread(c("mid", "low", "top")), c("mid", "unused", "low", "top")),
  o = factor(spread(c("small", "big", "huge")), c("small", "big", "huge"), ordered = TRUE),
  day = as.Date("2021-01-29") + spread(0:5), end = with_gaps(as.Date("2021-03-01") + spread(0:20)),
  stamp = as.POSIXct("2021-01-30 05:00", tz = "UTC") + 7 * 3600 * spread(0:7)
)
exact <- transform(data, p = sprintf("%.17g", p))
write.csv(exact, "typed.csv", row.names = FALSE, quote = FALSE)
# An ordered column gets treatment coding here, which R has to be told.
contrasts(data$o) <- contr.treatment(3)

# In a rule, <name> is replaced by a draw from that rule.
grammar <- list(
  column = c("x", "z", "w", "k", "m"),
  number = c(
    rep("<column>", 14), "p", "abs(<number>)", "exp(x)", "sqrt(x = z)", "log(z)", "log(<positive>, <base>)",
    "log(base = <base>, <positive>)", "log(<positive>, b = <base>)", "floor(log(p, <base>))", "log1p(z)",
    "round(<number>, 1)", "round(z, d = 1)", "round(digits = -1, 5 * k)", "round(<number>)", "ceiling(<number>)",
    "trunc(<number>)", "sign(x)", "pmin(<number>, <number>)", "pmax(<number>, 0, na.rm = TRUE)",
    "pmax(b, l)", "ifelse(<test>, <number>, <number>)", "ifelse(no = 0, <test>, y = <number>)",
    "ifelse(<test>, <number>, NA)", "as.numeric(<logical>)", "as.integer(<number>)", "as.numeric(s)",
    "as.numeric(as.character(factor(k)))", "as.numeric(cut(z, c(0, 1, 2, 3)))", "as.numeric(day)",
    'as.integer(factor(g, levels = c("c", "a", "b")))', "as.numeric(end - day)", "cut(z, 4, FALSE)",
    "plogis(<number>)", "I(<sum>)", "I(<sum>)", "I(<sum>)", "I(<sum>)", "I(<number> - <statistic>)",
    "I(<number> / (9 + <statistic>))", 'I(day - as.Date("2021-01-01"))', "I(day - min(day))"
  ),
  positive = c("z", "p", "k", "m"),
  base = c("2", "10", "3"),
  sum = c(
    "<number> <arithmetic> <number>", "<number> <arithmetic> <number> <arithmetic> <number>", "-<number>^2",
    "2^-<column>", "<number> * k %% 3", "-k %/% 3", "z %% 0.25", "<logical> + <logical>", "z %/% 0.1",
    "<number> * (<test>)", "(<number> + 1)^2", "k / 2L", "1e-1 * <number>", "-<column> %% 2", "z * k %in% 2:3"
  ),
  arithmetic = c("+", "-", "*"),
  statistic = c(
    "mean(w, na.rm = TRUE)", "mean(x, 0.1)", "mean(z, tr = 0.2)", "median(w, TRUE)", "sd(w, na = TRUE)", "var(x)",
    "max(x, w, na.rm = TRUE)", "min(z, 0.5, x)", "sum(b)", "mean(b)", "quantile(x, <probability>)",
    "quantile(z, <probability>, type = <type>)", "quantile(p = <probability>, w, na.rm = T, names = F, t = <type>)"
  ),
  probability = c("0.1", "0.25", "0.5", "1/3", "0.9"),
  type = as.character(1:9),
  test = c(
    "<number> <relation> 1", "x <relation> w", "x > <statistic>", "z >= <statistic>", "b", "!l", "!k > 2",
    "<test> & <test>", "<test> | <test>", 'g == "b"', '"v" != h', 'f == "low"', "s == 10", 'k == "10"', 'b == "TRUE"',
    'h %in% "u"', 'h %in% c("u", NA)', "m %in% 1:2", "!m %in% c(1, NA)", 'k %in% c("2", "5")', "p %in% 0.3",
    'f %in% c("low", "top")', 'day <relation> "2021-02-01"', 'as.Date(stamp) == "2021-01-31"',
    'stamp < "2021-01-31 09:00:00"', 'day %in% as.Date(c("2021-01-30", "2021-02-02"))', "end - day > 35",
    'day >= as.Date("01/02/2021", "%d/%m/%Y")', "as.Date(stamp) == day", "l == TRUE", "is.na(w)",
    'day < as.Date(31, origin = "2021-01-01")'
  ),
  relation = c("<", "<=", ">", ">=", "==", "!="),
  logical = c(
    "b", "b", "b", "l", "l", "I(<test>)", "I(<test>)", "I(<test>)", "is.na(h)", "xor(b, l)", "as.logical(m - 1)",
    "ifelse(<test>, TRUE, FALSE)", "ifelse(x > 0, b, NA)"
  ),
  categorical = c(
    rep(c("g", "h", "f", "o"), 5), "factor(k)", "as.factor(m)", "factor(p)", "factor(<logical>)", "factor(f)",
    "as.character(k)", "factor(k, c(5, 2, 10, 3))", 'factor(g, lev = c("c", "a"))', "factor(k, exclude = 3)",
    'factor(labels = c("B", "A", "A"), g, c("b", "a", "c"))', "factor(m, exclude = NULL)", "addNA(h)",
    "addNA(factor(m))", "ordered(k)", 'ordered(g, c("c", "b", "a"))', "factor(g, ordered = TRUE)", "as.ordered(f)",
    "relevel(factor(k), <position>)", 'relevel(factor(k), ref = "3")', "relevel(r = <position>, factor(g))",
    'relevel(f, "top")', 'relevel(relevel(factor(k), "10"), 3)', "C(<factor>, <contrast>)", "C(<factor>, <contrast>)",
    "C(<factor>, <contrast>, <few>)", "C(<factor>, how.many = <few>, <contrast>)", "C(factor(k), contr.sum(4))",
    "C(factor(k), contr.treatment(4, base = <position>))", "C(<factor>, contr.treatment, base = <position>)",
    "C(factor(k), contr.poly(4, c(2, 3, 5, 10)))", "C(factor(g), cbind(c(1, -1, 0), c(1, 1, -2)))",
    "cut(<column>, 3)", "cut(z, seq(0, 3, 0.75), right = FALSE)", "cut(z, seq(from = 0.05, by = 0.7, len = 5))",
    "cut(z, seq(0.15, to = 3, 0.9), inc = TRUE)", 'cut(x, c(-Inf, 0, Inf), c("low", "high"))',
    "cut(k, b = c(10, 2, 4), NULL, TRUE)", "cut(z, 3, ordered_result = TRUE)", "cut(z, 0:3)",
    "cut(x, quantile(x, 0:3 / 3), include.lowest = TRUE)", 'ifelse(<test>, "up", "down")', 'ifelse(b, h, "none")',
    'ifelse(b, k, "none")', "factor(as.Date(stamp))", "factor(round(z))", "factor(day - min(day))",
    'cut(day, as.Date(c("2021-01-29", "2021-02-01", "2021-03-01")))'
  ),
  factor = c("factor(g)", "factor(k)", "ordered(k)", 'relevel(factor(k), "5")'),
  position = c("1", "2", "3"),
  few = c("1", "2"),
  contrast = c(
    "contr.sum", "contr.helmert", "contr.poly", "contr.SAS", "contr.treatment", "sum", "poly", '"contr.sum"'
  ),
  basis = c(
    "poly(x, 2)", "poly(degree = 2, z)", "poly(<column>, 2, raw = TRUE)", "poly(k, deg = 2)", "scale(<number>)",
    "scale(<column>, FALSE)", "scale(x, 1, 2)", "scale(s = FALSE, z)", "ns(<column>, 2)", "ns(d = 3, x)",
    "ns(z, k = c(1, 2), B = c(0.5, 2.5))", "bs(x, 4)", "bs(z, NULL, 1.5, 1)", "bs(w, deg = 2, df = 3)",
    "ns(x, knots = quantile(x, c(0.3, 0.6)))", "ns(day, 2)", "cbind(x, z)"
  ),
  # Valid R that is refused here, or whose meaning in R is seldom the one intended.
  awkward = c(
    "as.numeric(f)", "as.integer(factor(k))", 'ifelse(b, f, "none")', "I(x - x[1])", "I(x > quantile(x)[4])",
    'I(o > "small")', 'I(g < "b")', "I(k %in% m)", "poly(x, z)", "C(factor(g), c(-1, 0, 1))", "cut(day, 2)",
    "interaction(g, b)", 'I(day + 1 == "2021-02-01")', "I(k %in% 1:2^2)", "I(x - mean(x[b]))", "relevel(f, 3)"
  ),
  variable = c(
    rep("<number>", 12), rep("<categorical>", 14), rep("<logical>", 7), rep("<basis>", 4), "day", "<awkward>"
  ),
  plain = c("x", "z", "k", "b", "l", "g", "h", "f", "o"),
  term = c(
    rep("<variable>", 12), "<variable><cross><variable>", "<variable><cross><plain>", "<plain><cross><variable>",
    "<plain><cross><plain>", "<plain><cross><plain>", "<plain><cross><plain><cross><plain>",
    "(<plain> + <plain>)<cross><plain>", "<plain><cross>(<plain> + <plain>)", "(<plain> + <plain> + <plain>)^2",
    "(<plain>:<plain> + <plain>)^2", "(<constant> + <plain>)", "(<plain> + <constant>)<cross><plain>"
  ),
  cross = c(":", ":", " * ", "/", " %in% "),
  constant = c("0", "1", "-1"),
  terms = c(
    "<term>", "<term>", "<term> + <term>", "<term> + <term>", "<term> + <term> + <term>",
    "<plain> * <plain> + <term> - <plain>", "<plain>:<plain> + <plain>:<plain> + <plain>:<plain>"
  ),
  right = c(
    rep("<terms>", 9), "0 + <terms>", "<terms> - 1", "-1 + <terms>", "<terms> + offset(<number>)", "<terms> - 0",
    "<terms> + -<plain>"
  )
)

draw <- function(text) {
  while (length(slot <- regmatches(text, found <- regexpr("<[a-z]+>", text)))) {
    regmatches(text, found) <- sample(grammar[[gsub("[<>]", "", slot)]], 1)
  }
  text
}

# The design of lm(), except that a variable which the formula only subtracts costs no rows.
design_of <- function(text) {
  terms <- terms(as.formula(text))
  everything <- model.frame(terms, data, na.action = na.pass)
  in_use <- c(1, which(rowSums(attr(terms, "factors")) > 0), attr(terms, "offset"))
  kept <- which(complete.cases(everything[in_use]))
  frame <- everything[kept, ]
  for (j in in_use) {
    if (is.factor(frame[[j]]) && !all(levels(frame[[j]]) %in% frame[[j]])) {
      stopifnot(is.null(attr(frame[[j]], "contrasts")))
      frame[[j]] <- frame[[j]][, drop = TRUE]
    }
    stopifnot(!is.logical(frame[[j]]) || length(unique(frame[[j]])) == 2)
  }
  design <- model.matrix(terms, frame)
  design <- design[, colnames(design) != "(Intercept)", drop = FALSE]
  stopifnot(all(is.finite(design)), ncol(design) %in% 1:24, length(kept) > 24)
  list(design = design, dropped = setdiff(1:n, kept), intercept = attr(terms, "intercept"), offset = model.offset(frame))
}

numbers <- function(x) paste0("[", paste(sprintf("%.10g", x), collapse = ","), "]")
set.seed(if (length(arguments)) arguments[1] else 1)
entries <- character()
while (length(entries) < if (length(arguments) > 1) arguments[2] else 500) {
  text <- draw("y ~ <right>")
  found <- tryCatch(design_of(text), error = function(e) NULL, warning = function(w) NULL)
  if (is.null(found) || nchar(text) > 200) next
  entries[text] <- sprintf(
    '%s: {"intercept": %d, "dropped": %s, "offset": %s, "columns": [%s]}', encodeString(text, quote = '"'),
    found$intercept, numbers(found$dropped - 1), numbers(found$offset),
    paste(apply(found$design, 2, numbers), collapse = ",")
  )
}
out <- gzfile("generated.json.gz", "w", compression = 9)
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), out)
close(out)
