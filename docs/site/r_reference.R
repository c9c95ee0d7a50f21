# Usage: Rscript r_reference.R SOURCE_DIRECTORY
# Writes one Markdown page for each Rd file of the R package.

get_tag_values <- function(rd, tag) {
  elements <- Filter(function(element) attr(element, "Rd_tag") == tag, rd)
  vapply(elements, function(element) paste(unlist(element), collapse = ""), "")
}

format_aliases <- function(rd) paste0("`", get_tag_values(rd, "\\alias"), "`", collapse = ", ")

unescape_html <- function(text) {
  entities <- c("&lt;" = "<", "&gt;" = ">", "&quot;" = "\"", "&amp;" = "&")
  for (entity in names(entities)) text <- gsub(entity, entities[[entity]], text, fixed = TRUE)
  text
}

# A section's heading and R code become Markdown, so that the site lists and highlights them.
format_section <- function(section) {
  parts <- strsplit(section, "</h3>", fixed = TRUE)[[1]]
  body <- trimws(parts[2])
  code <- "(?s)^<pre><code class=.language-R.>(.*)</code></pre>$"
  is_code <- grepl(code, body, perl = TRUE)
  if (is_code) body <- trimws(unescape_html(gsub("<[^>]*>", "", body)))
  c(paste("##", parts[1]), "", if (is_code) "```r" else "```{raw} html", body, "```", "")
}

format_page <- function(rd, links) {
  html <- capture.output(tools::Rd2HTML(rd, standalone = FALSE, toc = FALSE))
  for (alias in names(links)) {
    html <- gsub(sprintf('"#topic+%s"', alias), sprintf('"%s"', links[[alias]]), html, fixed = TRUE)
  }
  sections <- strsplit(paste(html, collapse = "\n"), "<h3[^>]*>")[[1]][-1]
  title <- paste("#", get_tag_values(rd, "\\title"))
  c(title, "", format_aliases(rd), "", unlist(lapply(sections, format_section)))
}

source_directory <- commandArgs(trailingOnly = TRUE)[1]
help_pages <- tools::Rd_db(dir = "lib/bindings/r")
page_names <- paste0("r-", gsub("[._]", "-", tools::file_path_sans_ext(names(help_pages))))
aliases <- lapply(help_pages, get_tag_values, "\\alias")
links <- setNames(rep(paste0(page_names, ".html"), lengths(aliases)), unlist(aliases))

for (index in seq_along(help_pages)) {
  path <- file.path(source_directory, paste0(page_names[index], ".md"))
  writeLines(format_page(help_pages[[index]], links), path)
}
titles <- vapply(help_pages, get_tag_values, "", "\\title")
entries <- sprintf("| [%s](%s.md) | %s |", titles, page_names, vapply(help_pages, format_aliases, ""))
writeLines(c(
  "# R API", "",
  "These are the help pages of `rtreestats`. [Using R](r.md) describes the package.", "",
  "| Page | Topics |", "|---|---|", entries[order(titles)], "",
  "```{toctree}", ":hidden:", "", page_names[order(titles)], "```"
), file.path(source_directory, "r-api.md"))
