# The library's options, which functions accept through `...`.

FEATURE_KEYS <- c("columns", "linear_columns", "outcome_columns", "treatment_columns")
INDEX_KEYS <- c("output", "stage", "shard", "first_tree")

# A bar appears only once a call has run this long.
PROGRESS_DELAY_SECONDS <- 2
PROGRESS_BAR_WIDTH <- 30

list_options <- function() {
  indices <- seq_len(get_native("key_count")) - 1
  fields <- c("name", "type", "default", "range", "scope", "help")
  describe <- function(field) vapply(indices, \(i) get_native("key_describe", i, field), "")
  list2DF(sapply(fields, describe, simplify = FALSE))
}

draw_seed <- function() {
  stats::runif(1, 0, .Machine$integer.max)
}

make_progress_bar <- function() {
  start_time <- proc.time()[["elapsed"]]
  function(phase, done, total) {
    if (proc.time()[["elapsed"]] - start_time < PROGRESS_DELAY_SECONDS) {
      return()
    }
    bar <- strrep("=", PROGRESS_BAR_WIDTH * done / max(total, 1))
    line <- sprintf("%-16s [%-*s] %.0f/%.0f", phase, PROGRESS_BAR_WIDTH, bar, done, total)
    if (done == total) {
      line <- strrep(" ", nchar(line))
    }
    message("\r", line, "\r", appendLF = FALSE)
  }
}

convert_option <- function(key, value, schema) {
  if (any(key == FEATURE_KEYS)) {
    return(find_features(schema, value, key) - 1)
  }
  if (any(key == INDEX_KEYS)) {
    return(check_integer(value, name = key) - 1)
  }
  if (is.character(value)) {
    return(check_string(value, key))
  }
  if (!is.numeric(value) && !is.logical(value) || anyNA(value)) {
    signal_error(
      "invalid_option", "%s must be numeric or a string, without NA, got %s", key,
      format_value(value)
    )
  }
  if (key == "seed") trunc(as.double(value)) else as.double(value)
}

# Gives the keys their spelling in the library, and drops those that are NULL.
normalize_settings <- function(settings) {
  settings <- drop_nulls(settings)
  if (length(settings) == 0) {
    return(list())
  }
  keys <- chartr(".", "_", names(settings) %||% "")
  if (!all(nzchar(keys))) {
    signal_error("invalid_option", "every argument in ... must be named; see list_options()")
  }
  keys[keys == "num_threads"] <- "threads"
  if (anyDuplicated(keys)) {
    key <- keys[[anyDuplicated(keys)]]
    signal_error("invalid_option", "two arguments set the option %s; remove one", key)
  }
  `names<-`(settings, keys)
}

# Converts the user's `settings` to the argument of OPTIONS(). `object` is a model or data, which
# supplies the feature names and the default thread count.
make_options <- function(settings, object = NULL) {
  settings <- normalize_settings(settings)
  progress <- settings[["progress"]] %||% getOption("rtreestats.progress", interactive())
  settings[["progress"]] <- NULL
  settings[["threads"]] <-
    settings[["threads"]] %||% .subset2(object, "num.threads") %||% getOption("rtreestats.threads")
  for (key in names(settings)) {
    settings[[key]] <- convert_option(key, settings[[key]], object[["schema"]])
  }
  if (is.function(progress)) {
    settings[["progress"]] <- progress
  } else if (check_flag(progress)) {
    settings[["progress"]] <- make_progress_bar()
  }
  settings
}

# Returns the options that are set in a model, as the library stores them.
get_model_options <- function(object) {
  drop_nulls(get_native(paste0(object$kind, "_options"), object$model))
}
