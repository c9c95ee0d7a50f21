/* Usage: fit_causal_forest MODEL_PATH
 * Fits the same causal forest as the Python and R programs in this directory. */
#include <math.h>
#include <rtree/rtree.h>
#include <stdio.h>

static constexpr int ROW_COUNT = 300;

/* Lehmer's generator. */
static double draw_uniform(int64_t *state)
{
    *state = *state * 48271 % 2147483647;
    return (double)*state / 2147483647;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    double x[ROW_COUNT][2], y[ROW_COUNT], w[ROW_COUNT];
    int64_t state = 1;
    for (int i = 0; i < ROW_COUNT; i++) {
        double age = draw_uniform(&state);
        x[i][0] = i % 50 == 0 ? NAN : age;
        x[i][1] = i % 3;
        w[i] = draw_uniform(&state) > 0.5;
        y[i] = 2 * w[i] + i % 3 + draw_uniform(&state);
    }
    rtree_matrix features = {x, ROW_COUNT, 2, 2, 1, RTREE_FLOAT64},
                 outcome = {y, ROW_COUNT, 1, 1, 1, RTREE_FLOAT64},
                 treatment = {w, ROW_COUNT, 1, 1, 1, RTREE_FLOAT64};
    rtree_error err;
    rtree_data *data = nullptr;
    rtree_options *options = nullptr;
    rtree_forest *forest = nullptr;
    bool has_failed =
        rtree_data_create(&features, &data, &err) ||
        rtree_data_set_column_name(data, 0, "age", &err) ||
        rtree_data_set_column_name(data, 1, "region", &err) ||
        rtree_data_set_levels(data, 1, (const char *[]){"east", "north", "west"}, 3, &err) ||
        rtree_data_set(data, "outcome", &outcome, &err) ||
        rtree_data_set(data, "treatment", &treatment, &err) ||
        rtree_options_create(&options, &err) ||
        rtree_options_set_string(options, "score", "causal", &err) ||
        rtree_options_set_int(options, "seed", 7, &err) ||
        rtree_forest_fit(data, options, &forest, &err) || rtree_forest_save(forest, argv[1], &err);
    if (has_failed)
        fprintf(stderr, "%s\n", err.message);
    rtree_forest_free(forest);
    rtree_options_free(options);
    rtree_data_free(data);
    return has_failed;
}
