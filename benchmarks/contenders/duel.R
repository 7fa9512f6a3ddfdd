# Time one R peer: Rscript duel.R FOLDER PACKAGE SETUP RUN ANSWER BUDGET. See duel.py.
arguments <- commandArgs(trailingOnly = TRUE)
if (!suppressMessages(require(arguments[2], character.only = TRUE, quietly = TRUE))) quit(status = 3)
data <- new.env()
for (path in list.files(arguments[1], full.names = TRUE)) {
  numbers <- readBin(path, "double", file.size(path) / 8)
  header <- seq_len(numbers[1] + 1)
  values <- numbers[-header]
  if (numbers[1] > 1) dim(values) <- numbers[header[-1]]
  assign(basename(path), values, data)
}
code <- lapply(arguments[3:5], str2expression)
invisible(eval(code[[1]], data))

times <- c()
repeat {
  start <- Sys.time()
  data$fit <- eval(code[[2]], data)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  # A run of over a second has no use for a warm-up.
  warm <- length(times) > 1 || times[1] > 1
  if (warm && (sum(times) > as.numeric(arguments[6]) || length(times) > 1000)) break
}
answer <- as.array(eval(code[[3]], data))
writeBin(as.double(c(min(times), length(dim(answer)), dim(answer), answer)), file.path(arguments[1], ".answer"))
