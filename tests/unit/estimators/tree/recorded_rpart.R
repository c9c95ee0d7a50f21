# Prints the leaves that test_growth.c records.
state <- 12345
draws <- matrix(replicate(1000, (state <<- (state * 16807) %% 2147483647) / 2147483647),
                ncol = 5, byrow = TRUE)
rows <- data.frame(draws[, 1:3], y = 3 * draws[, 1] * draws[, 2] + draws[, 4])
tree <- rpart::rpart(y ~ ., rows, weights = 0.5 + draws[, 5], minsplit = 10, minbucket = 5,
                     cp = 0, xval = 0)
cat(match(tree$where, unique(tree$where)), sep = ", ")
