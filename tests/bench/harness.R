# The R side of run_r in harness.py. An array on disk is doubles: its rank, its sizes, its values.

.cpu_clock <- commandArgs(TRUE)[1] == "1"

.put <- function(name, value) {
  if (is.data.frame(value)) value <- as.matrix(value)
  sizes <- if (is.null(dim(value))) length(value) else dim(value)
  writeBin(as.double(c(length(sizes), sizes, value)), paste0(name, ".out"))
}

.now <- function() if (.cpu_clock) sum(proc.time()[1:2]) else as.double(Sys.time())

# Hands a numeric vector or array back, as values[name].
keep <- function(name, value) .put(paste0("v-", name), value)

# Gives the value of `work`, and hands back as seconds[name] the least time of up to `repeats`
# runs. Like timed in harness.py, it stops after `budget` seconds.
timed <- function(name, work, repeats = 3, budget = 2) {
  work <- substitute(work)
  caller <- parent.frame()
  times <- c()
  while (length(times) < repeats && sum(times) < budget) {
    value <- NULL
    gc()
    start <- .now()
    value <- eval(work, caller)
    times <- c(times, .now() - start)
  }
  .put(paste0("t-", name), min(times))
  invisible(value)
}

for (.file in Sys.glob("*.in")) local({
  raw <- readBin(.file, "double", file.size(.file) / 8)
  head <- seq_len(raw[1] + 1)
  value <- raw[-head]
  value[is.nan(value)] <- NA
  if (raw[1] > 1) dim(value) <- raw[head[-1]]
  assign(sub("[.]in$", "", .file), value, globalenv())
})

source("script.R")
