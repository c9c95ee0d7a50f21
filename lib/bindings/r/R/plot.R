# plot() methods, in base graphics.

CURVE_POINT_COUNT <- 101

# Calls `draw` with `defaults`, which the user's `...` override.
draw_with_defaults <- function(draw, defaults, ...) {
  do.call(draw, utils::modifyList(defaults, list(...)), quote = TRUE)
}

# `curves` is a list of tables with the columns x, estimate, lower and upper.
draw_curves <- function(curves, defaults, ..., ci.args = list(), legend.args = list()) {
  points <- do.call(rbind, curves)
  limits <- range(points[c("estimate", "lower", "upper")], finite = TRUE)
  frame <- list(x = range(points$x), y = limits, type = "n")
  draw_with_defaults(plot, c(frame, defaults), ...)
  colors <- rep_len(list(...)[["col"]] %||% seq_along(curves), length(curves))
  for (i in seq_along(curves)) {
    curve <- curves[[i]]
    graphics::lines(curve$x, curve$estimate, col = colors[[i]])
    for (bound in curve[c("lower", "upper")]) {
      style <- utils::modifyList(list(col = colors[[i]], lty = 2), ci.args)
      do.call(graphics::lines, c(list(curve$x, bound), style))
    }
  }
  if (length(curves) > 1) {
    legend <- list(x = "topright", legend = names(curves), col = colors, lty = 1, bty = "n")
    do.call(graphics::legend, utils::modifyList(legend, legend.args))
  }
}

draw_intervals <- function(table, ...) {
  rows <- rev(seq_len(nrow(table)))
  defaults <- list(
    x = rev(table$estimate), labels = rev(rownames(table)), pch = 19, xlab = "estimate",
    xlim = range(table[c("estimate", "lower", "upper")], finite = TRUE)
  )
  draw_with_defaults(graphics::dotchart, defaults, ...)
  graphics::segments(table$lower, rows, table$upper, rows)
}

plot.rtree_table <- function(x, ...) {
  axis <- intersect(AXIS_COLUMNS, names(x))[1]
  if (!all(c("estimate", "lower", "upper") %in% names(x))) {
    if (!"cv_error" %in% names(x)) {
      return(NextMethod())
    }
    defaults <- list(x = x$leaves, y = x$cv_error, type = "b", xlab = "leaves", ylab = "cv_error")
    draw_with_defaults(plot, defaults, ...)
  } else if (is.na(axis)) {
    draw_intervals(x, ...)
  } else {
    points <- data.frame(x = x[[axis]], x[c("estimate", "lower", "upper")])
    draw_curves(split(points, paste("rule", x$rule)), list(xlab = axis, ylab = "estimate"), ...)
  }
  invisible(x)
}

plot.rtree_rank_effect <- function(
  x, ..., ci.args = list(), abline.args = list(), legend.args = list()
) {
  points <- data.frame(x = x$TOC$q, attr(x, "curve")[c("estimate", "lower", "upper")])
  curves <- utils::head(split(points, factor(x$TOC$priority, unique(x$TOC$priority))), 2)
  defaults <- list(xlab = "fraction treated", ylab = "gain over the average effect")
  draw_curves(curves, defaults, ..., ci.args = ci.args, legend.args = legend.args)
  do.call(graphics::abline, utils::modifyList(list(h = 0, lty = 3), abline.args))
  invisible(x)
}

plot.rtree_forest <- function(x, ...) {
  defaults <- list(
    x = rev(get_largest_values(get_named_importance(x))), pch = 19, xlab = "importance"
  )
  draw_with_defaults(graphics::dotchart, defaults, ...)
  invisible(x)
}

plot.rtree_dependence <- function(x, ...) {
  if (!identical(attr(x, "feature_count"), 1L)) {
    return(NextMethod())
  }
  defaults <- list(x = x[[1]], y = x[[2]], xlab = names(x)[[1]], ylab = names(x)[[2]])
  draw_with_defaults(plot, c(defaults, if (!is.factor(x[[1]])) list(type = "l")), ...)
  invisible(x)
}

plot.rtree_kernel <- function(x, ...) {
  if (x$schema$count != 1 || !is.null(x$schema$levels[[1]])) {
    signal_error(
      "unsupported", "plot() requires a kernel of 1 numeric feature; use tidy(newdata =)"
    )
  }
  limits <- range(get_training_data(x)$x)
  grid <- seq(limits[[1]], limits[[2]], length.out = CURVE_POINT_COUNT)
  table <- tidy(x, decode_feature(grid, x$schema, 1))
  points <- data.frame(
    x = grid, estimate = table$estimate, lower = table$conf.low, upper = table$conf.high
  )
  defaults <- list(xlab = get_feature_names(x$schema), ylab = x$score)
  draw_curves(split(points, table$term), defaults, ...)
  invisible(x)
}

# Returns the condition under which a row goes from node `index` to its left child.
format_split <- function(tree, nodes, index, include.na.path) {
  column <- nodes$column[[index]]
  levels <- get_node_levels(tree, nodes$left[[index]], column)
  condition <- if (is.null(levels)) {
    paste("<=", format(decode_feature(nodes$threshold[[index]], tree$schema, column), digits = 3))
  } else {
    paste("in", toString(levels, width = 30))
  }
  suffix <- if (include.na.path && nodes$missing_right[[index]] == 0) " or NA"
  paste0(get_feature_names(tree$schema)[[column]], " ", condition, suffix)
}

plot.rtree_tree <- function(x, include.na.path = NULL, cex = 0.7, ...) {
  include.na.path <- check_flag(include.na.path %||% anyNA(x$data$x), "include.na.path")
  nodes <- get_nodes(x)
  splits <- which(!is.na(nodes$column))
  position <- nodes$leaf
  for (i in rev(splits)) {
    position[[i]] <- (position[[nodes$left[[i]]]] + position[[nodes$right[[i]]]]) / 2
  }
  estimates <- format(
    as.matrix(nodes[startsWith(names(nodes), "estimate")]), digits = 2, trim = TRUE
  )
  labels <- paste0(apply(estimates, 1, toString, width = 24), "\nn = ", nodes$count)
  labels[splits] <- vapply(splits, \(i) format_split(x, nodes, i, include.na.path), "")
  frame <- list(
    x = range(position) + c(-0.5, 0.5), y = -range(nodes$depth) + c(0.3, -0.5), type = "n",
    axes = FALSE, xlab = "", ylab = ""
  )
  draw_with_defaults(plot, frame, ...)
  parent_height <- -nodes$depth[nodes$parent]
  graphics::segments(position[nodes$parent], parent_height, position, parent_height, col = "grey50")
  graphics::segments(position, parent_height, position, -nodes$depth, col = "grey50")
  side <- ifelse(is.na(nodes$column), 1, 3)
  graphics::text(position, -nodes$depth, labels, pos = side, offset = 0.2, cex = cex, xpd = TRUE)
  invisible(x)
}
