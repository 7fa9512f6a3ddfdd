# Store results as compact JSON, with the versions of the packages that gave them.
write_results <- function(results, name, packages) {
  versions <- lapply(setNames(nm = packages), function(package) format(packageVersion(package)))
  jsonlite::write_json(
    c(list(versions = versions), results), file.path("tests/reference", name),
    auto_unbox = TRUE, digits = I(10)
  )
}
