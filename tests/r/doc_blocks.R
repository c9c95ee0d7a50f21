# Usage: Rscript doc_blocks.R PAGE...
# Runs each R block of the Markdown pages as a whole program, in an empty directory.
run_block <- function(code) {
  directory <- tempfile()
  dir.create(directory)
  previous_directory <- setwd(directory)
  on.exit(setwd(previous_directory))
  writeLines(code, "block.R")
  system2(file.path(R.home("bin"), "Rscript"), "block.R") == 0
}

block_count <- 0
for (page in commandArgs(trailingOnly = TRUE)) {
  lines <- readLines(page)
  fences <- grep("^ *```", lines)
  for (start in grep("^ *```[rR]$", lines)) {
    if (!run_block(lines[seq(start + 1, min(fences[fences > start]) - 1)])) {
      stop(sprintf("the block at %s:%d failed", page, start))
    }
    block_count <- block_count + 1
  }
}
stopifnot(block_count > 0)
