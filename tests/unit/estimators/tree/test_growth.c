#include "fixtures.h"

/* Uniform numbers from a recurrence that R reproduces exactly; see recorded_rpart.R. */
static double draw_uniform(int64_t *state)
{
    *state = *state * 16807 % 2147483647;
    return (double)*state / 2147483647;
}

START_TEST(test_unpruned_tree_matches_rpart)
{
    constexpr int ROW_COUNT = 200;
    constexpr int FEATURE_COUNT = 3;
    /* Each row's leaf in rpart 4.1, numbered by first appearance. */
    static const int expected_leaves[ROW_COUNT] = {
        1,  2,  3,  4,  5,  6,  7,  1,  8,  9,  10, 11, 7,  9,  12, 8,  13, 14, 15, 16, 17, 2,  18,
        6,  19, 20, 18, 21, 15, 22, 13, 12, 8,  3,  23, 1,  18, 9,  16, 10, 10, 8,  21, 24, 1,  17,
        4,  24, 12, 11, 25, 7,  8,  26, 27, 27, 10, 27, 3,  14, 11, 28, 29, 25, 16, 16, 27, 30, 3,
        6,  17, 20, 15, 7,  31, 3,  23, 23, 1,  5,  22, 22, 27, 13, 8,  29, 28, 13, 28, 11, 18, 3,
        2,  12, 4,  15, 19, 14, 7,  28, 2,  25, 27, 21, 6,  32, 18, 23, 9,  14, 30, 5,  20, 19, 12,
        30, 9,  30, 24, 29, 20, 28, 31, 29, 26, 24, 17, 13, 25, 32, 10, 31, 26, 12, 32, 19, 4,  29,
        2,  13, 11, 2,  19, 2,  14, 11, 31, 30, 9,  30, 21, 14, 11, 6,  13, 22, 26, 5,  17, 21, 22,
        5,  4,  30, 13, 4,  22, 25, 28, 17, 30, 13, 29, 23, 32, 16, 14, 22, 3,  6,  26, 3,  18, 20,
        9,  27, 2,  15, 9,  24, 7,  22, 11, 3,  27, 31, 16, 32, 16, 27};
    double *x = doubles((int64_t)ROW_COUNT * FEATURE_COUNT), *y = doubles(ROW_COUNT),
           *weight = doubles(ROW_COUNT);
    int64_t state = 12345;
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        for (int j = 0; j < FEATURE_COUNT; j++)
            x[i * FEATURE_COUNT + j] = draw_uniform(&state);
        y[i] = 3 * x[i * FEATURE_COUNT] * x[i * FEATURE_COUNT + 1] + draw_uniform(&state);
        weight[i] = 0.5 + draw_uniform(&state);
    }
    rtree_data *data = create_data(x, ROW_COUNT, FEATURE_COUNT, y);
    set_role(data, "weight", weight, ROW_COUNT, 1);
    const int32_t *leaves = find_leaves(fit_tree(data, parse_options("prune=none")), x, ROW_COUNT);
    int leaf_number[ROW_COUNT] = {}, leaf_count = 0;
    for (int i = 0; i < ROW_COUNT; i++) {
        if (!leaf_number[leaves[i]])
            leaf_number[leaves[i]] = ++leaf_count;
        ck_assert_int_eq(leaf_number[leaves[i]], expected_leaves[i]);
    }
}
END_TEST

START_TEST(test_binary_mean_matches_probability_score)
{
    constexpr int ROW_COUNT = 1000;
    tree_dataset data = make_sine_dataset(1, ROW_COUNT, 2, 0.3);
    for (int i = 0; i < ROW_COUNT; i++)
        data.y[i] = data.y[i] > 0;
    set_role(data.data, "outcome", data.y, ROW_COUNT, 1);
    const double *mean = predict_rows(fit_tree(data.data, nullptr), data.x, ROW_COUNT).estimate;
    const double *shrunk =
        predict_rows(fit_tree(data.data, parse_options("shrink=1")), data.x, ROW_COUNT).estimate;
    const double *classes =
        predict_rows(fit_tree(data.data, parse_options("score=probability")), data.x, ROW_COUNT)
            .estimate;
    for (int i = 0; i < ROW_COUNT; i++) {
        ck_assert(mean[i] >= 0 && mean[i] <= 1 && shrunk[i] >= 0 && shrunk[i] <= 1);
        ck_assert_double_eq_tol(classes[2 * i + 1], mean[i], 1e-12);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_unpruned_tree_matches_rpart);
    tcase_add_test(tests, test_binary_mean_matches_probability_score);
}
