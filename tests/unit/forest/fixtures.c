#include "fixtures.h"

#include "forest/forest.h"

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

rtree_forest *fit_random_forest(const rtree_data *data, const char *settings)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, parse_options("stages=1 %s", settings), &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

static prediction allocate_prediction(const rtree_forest *forest, int64_t rows)
{
    int64_t size = rows * rtree_forest_outputs(forest);
    return (prediction){doubles(size), forest->sampling.group_size > 1 ? doubles(size) : nullptr,
                        doubles(size), (rtree_reason *)doubles(rows)};
}

prediction predict_at(const rtree_forest *forest, const double *x, int64_t rows)
{
    prediction p = allocate_prediction(forest, rows);
    rtree_matrix points = wrap_matrix(x, rows, forest->schema.feature_count);
    OK(rtree_forest_predict_detailed(forest, &points, nullptr, p.estimates, p.std_errors,
                                     p.monte_carlo, p.reasons, rows * rtree_forest_outputs(forest),
                                     &err));
    return p;
}

prediction predict_out_of_bag(const rtree_forest *forest, const rtree_data *data)
{
    int64_t rows = rtree_forest_rows(forest);
    prediction p = allocate_prediction(forest, rows);
    OK(rtree_forest_predict_oob_detailed(forest, data, nullptr, p.estimates, p.std_errors,
                                         p.monte_carlo, p.reasons,
                                         rows * rtree_forest_outputs(forest), &err));
    return p;
}

int is_same_forest(const rtree_forest *a, const rtree_forest *b)
{
    rtree_buffer *left = nullptr, *right = nullptr;
    OK(rtree_forest_save_buffer(a, &left, &err));
    OK(rtree_forest_save_buffer(b, &right, &err));
    int same =
        left->size == right->size && memcmp(left->bytes, right->bytes, (size_t)left->size) == 0;
    rtree_buffer_free(left);
    rtree_buffer_free(right);
    return same;
}
