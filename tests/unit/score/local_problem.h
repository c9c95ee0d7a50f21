/* A test fixture: a score and the neighbours of one query, without a tree, forest or kernel. */
#ifndef TESTS_UNIT_SCORE_LOCAL_PROBLEM_H
#define TESTS_UNIT_SCORE_LOCAL_PROBLEM_H

#include "score/score.h"
#include "support/score_cases.h"

typedef struct local_problem {
    rt_score score;
    rt_neighbours neighbours;
    double *theta, *influence; /* results of the last solve_local_problem */
} local_problem;

/* Returns an arena that is freed when the test ends. */
rt_arena *create_test_arena(void);
rtree_status try_create_score(const rtree_data *data, const rtree_options *options,
                              rt_score *score);
local_problem create_local_problem(const rtree_data *data, const rtree_options *options);
/* Sets the neighbours from `alpha`, one weight per row (nullptr for equal weights), and normalises
 * `alpha` in place. The design is the first `term_count` columns of `x`, minus `query`. */
void set_neighbours(local_problem *problem, double *alpha, const rtree_matrix *x,
                    int64_t term_count, double query);
/* Allocates exactly the reported scratch size, so that a sanitizer detects any overrun. */
rtree_reason solve_local_problem(local_problem *problem);

#endif
