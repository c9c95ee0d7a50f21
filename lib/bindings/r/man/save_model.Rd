\name{save_model}
\alias{save_model}
\alias{load_model}
\title{Models in the library's file format}
\description{
These exchange models with C and Python. The file has no training data, so a loaded model
predicts only at \code{newdata}, with the result fields of \code{\link{fit_forest}}. Use
\code{saveRDS()} to keep a whole object.
}
\usage{
save_model(object, path)
load_model(path, kind = c("forest", "tree", "kernel"))
}
\arguments{
  \item{object}{A fitted model.}
  \item{path}{The path of the file. A save replaces it atomically.}
  \item{kind}{The kind of model in the file.}
}
\value{
The model, which \code{save_model} returns invisibly.
}
\examples{
X <- matrix(runif(400), 200)
Y <- 2 * (X[, 1] > 0.5) + rnorm(200, sd = 0.3)
path <- tempfile()
save_model(fit_tree(X, Y), path)
predict(load_model(path, "tree"), X[1:2, ])
}
