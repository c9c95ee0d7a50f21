library(testthat)
library(rtreestats)

test_check("rtreestats")
