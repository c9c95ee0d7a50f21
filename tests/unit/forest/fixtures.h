/* Random forest fixtures. Their results are freed when the test ends. */
#ifndef TESTS_UNIT_FOREST_FIXTURES_H
#define TESTS_UNIT_FOREST_FIXTURES_H

#include <stdio.h>

#include "support/support.h"

/* `settings` are as for parse_options, after "stages=1". */
rtree_forest *fit_random_forest(const rtree_data *data, const char *settings);

typedef struct prediction {
    double *estimates, *std_errors, *monte_carlo;
    rtree_reason *reasons;
} prediction;

/* With standard errors if the forest has them. */
prediction predict_at(const rtree_forest *forest, const double *x, int64_t rows);
prediction predict_out_of_bag(const rtree_forest *forest, const rtree_data *data);
/* Whether the two forests are stored as the same bytes. */
int is_same_forest(const rtree_forest *a, const rtree_forest *b);

#endif
