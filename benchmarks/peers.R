# Rscript peers.R METHOD INPUT OUTPUT [ARGUMENTS]: run a peer, and write its edges as CSV with 0-based ends.
arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[1]
values <- as.numeric(arguments[-(1:3)])
n <- values[1]
p <- values[2]
input <- matrix(readBin(arguments[2], "double", n * p), n, p)

edges_of <- function(m, step = 0, seconds = 0) {
  at <- which(m != 0, arr.ind = TRUE)
  at <- at[at[, 1] <= at[, 2], , drop = FALSE]
  data.frame(step = step, seconds = seconds, i = at[, 1] - 1, j = at[, 2] - 1, value = m[at])
}

# The input is a correlation matrix. Each penalty starts from the solution before it where `warm` is 1.
glasso_path <- function(warm, penalties) {
  fit <- NULL
  found <- NULL
  for (step in seq_along(penalties)) {
    seconds <- system.time(
      fit <- if (warm == 1 && step > 1) {
        glassoFast::glassoFast(input, penalties[step], start = "warm", w.init = fit$w, wi.init = fit$wi)
      } else {
        glassoFast::glassoFast(input, penalties[step])
      }
    )[["elapsed"]]
    found <- rbind(found, edges_of(fit$wi, step, seconds))
  }
  found
}

neighbourhood_lasso <- function() {
  set.seed(0)
  chosen <- huge::huge.select(huge::huge(input, method = "mb", verbose = FALSE), criterion = "ric", verbose = FALSE)
  edges_of(as.matrix(chosen$refit) + diag(p))
}

# Each column on the indicators of the others, with the penalty of least EBIC; an edge needs both directions.
nodewise_logistic <- function() {
  frame <- as.data.frame(lapply(as.data.frame(input), factor))
  design <- model.matrix(~., frame)
  owner <- attr(design, "assign")
  chosen <- diag(p)
  for (j in 1:p) {
    others <- owner != 0 & owner != j
    rows <- table(frame[[j]])[frame[[j]]] >= 8
    y <- droplevels(frame[[j]][rows])
    if (nlevels(y) < 2) next
    family <- if (nlevels(y) == 2) "binomial" else "multinomial"
    x <- Matrix::Matrix(design[rows, others], sparse = TRUE)
    fit <- suppressWarnings(glmnet::glmnet(x, y, family = family, nlambda = 20, lambda.min.ratio = 0.01))
    active <- Reduce(`+`, lapply(if (is.list(fit$beta)) fit$beta else list(fit$beta), function(b) as.matrix(b != 0)))
    best <- which.min(deviance(fit) + colSums(active) * (log(n) + 0.5 * log(sum(others))))
    chosen[j, unique(owner[others][active[, best] > 0])] <- 1
  }
  edges_of(chosen * t(chosen))
}

found <- switch(method,
  glasso = glasso_path(values[3], values[-(1:3)]),
  huge = neighbourhood_lasso(),
  logistic = nodewise_logistic()
)
write.csv(found, arguments[3], row.names = FALSE)
