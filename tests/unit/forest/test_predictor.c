/* Compares a fitted forest's compiled predictor with traversal of the same trees, and checks that
 * no result depends on the other rows of a call. */
#include "forest/predictor.h"
#include "support/simulations.h"
#include "tree/structure_codec.h"

static constexpr int64_t ROW_COUNT = 700;
static constexpr int64_t FEATURE_COUNT = SIMULATION_FEATURE_COUNT;
static constexpr int LEVEL_COUNT = 20;

typedef struct forest_fixture {
    const double *x;
    rtree_data *data;
    rtree_forest *forest;
    rtree_forest traversed; /* a view of `forest` without its predictor */
    int64_t output_count;
} forest_fixture;

/* Feature 5 is categorical, features 0 and 5 have missing values, and some rows have weight 0. */
static forest_fixture create_fixture(int64_t output_count, const char *options)
{
    simulation study = create_simulation(3, ROW_COUNT, compute_friedman_mean, 0.3);
    double *y = doubles(ROW_COUNT * output_count), *weights = doubles(ROW_COUNT);
    for (int64_t row = 0; row < ROW_COUNT; row++) {
        double *x = study.x + row * FEATURE_COUNT;
        x[5] = floor(x[5] * LEVEL_COUNT);
        for (int64_t k = 0; k < output_count; k++)
            y[row * output_count + k] = study.y[row] + fmod(x[5], 3) * (1 + 4 * x[k]);
        weights[row] = (double)(row % 9);
        if (row % 7 < 2)
            x[row % 7 * 5] = NAN;
    }
    forest_fixture fixture = {.x = study.x, .output_count = output_count};
    fixture.data = create_data(study.x, ROW_COUNT, FEATURE_COUNT, nullptr);
    set_role(fixture.data, "outcome", y, ROW_COUNT, output_count);
    set_role(fixture.data, "weight", weights, ROW_COUNT, 1);
    OK(rtree_data_set_levels(fixture.data, 5, nullptr, LEVEL_COUNT, &err));
    fixture.forest = fit_simulated_forest(fixture.data, parse_options("trees=8 %s", options));
    ck_assert_ptr_nonnull(fixture.forest->predictor);
    fixture.traversed = *fixture.forest;
    fixture.traversed.predictor = nullptr;
    return fixture;
}

/* Returns the estimates of the first row_count rows, and then their standard errors. */
static double *predict_rows(const forest_fixture *fixture, const rtree_forest *forest,
                            int64_t row_count, const char *options)
{
    int64_t count = row_count * fixture->output_count;
    double *results = doubles(2 * count);
    rtree_matrix x = wrap_matrix(fixture->x, row_count, FEATURE_COUNT);
    OK(rtree_forest_predict(forest, &x, parse_options("%s", options), results, results + count,
                            count, &err));
    return results;
}

static double *predict_out_of_bag(const forest_fixture *fixture, const rtree_forest *forest)
{
    int64_t count = ROW_COUNT * fixture->output_count;
    double *results = doubles(2 * count);
    OK(rtree_forest_predict_oob(forest, fixture->data, nullptr, results, results + count, count,
                                &err));
    return results;
}

static double *explain_rows(const forest_fixture *fixture, const rtree_forest *forest,
                            int64_t row_count, const char *options)
{
    int64_t count = row_count * fixture->output_count * (FEATURE_COUNT + 1);
    double *values = doubles(count);
    rtree_matrix x = wrap_matrix(fixture->x, row_count, FEATURE_COUNT);
    OK(rtree_forest_shap(forest, fixture->data, &x, parse_options("%s", options), values, count,
                         &err));
    return values;
}

static void assert_all_close(const double *actual, const double *expected, int64_t count)
{
    int64_t mismatch_count = 0;
    for (int64_t i = 0; i < count; i++)
        mismatch_count += !(fabs(actual[i] - expected[i]) < 1e-11);
    ck_assert_int_eq(mismatch_count, 0);
}

START_TEST(test_compiled_results_match_traversal)
{
    forest_fixture fixture = create_fixture(1 + _i, "");
    const rtree_forest *forest = fixture.forest, *traversed = &fixture.traversed;
    ck_assert_int_gt(forest->predictor->init_model.feature_count, 0);
    int64_t count = 2 * ROW_COUNT * fixture.output_count;
    assert_all_close(predict_rows(&fixture, forest, ROW_COUNT, ""),
                     predict_rows(&fixture, traversed, ROW_COUNT, ""), count);
    assert_all_close(predict_out_of_bag(&fixture, forest), predict_out_of_bag(&fixture, traversed),
                     count);
    assert_all_close(explain_rows(&fixture, forest, 30, ""),
                     explain_rows(&fixture, traversed, 30, ""),
                     30 * fixture.output_count * (FEATURE_COUNT + 1));
}
END_TEST

START_TEST(test_results_are_independent_of_batch_threads_and_instruction_set)
{
    forest_fixture fixture = create_fixture(1 + _i, "");
    int64_t width = fixture.output_count;
    const double *expected = predict_rows(&fixture, fixture.forest, ROW_COUNT, "threads=1");
    const double *expected_shap = explain_rows(&fixture, fixture.forest, 130, "threads=1");
    const int64_t row_counts[] = {1, 12, 13, 130, 513, ROW_COUNT};
    for (int i = 0; i < 6; i++) {
        set_simd_limit((const char *[]){"portable", "avx2", ""}[i % 3]);
        int64_t row_count = row_counts[i], shap_row_count = rt_min(row_count, 130);
        size_t size = (size_t)(row_count * width) * sizeof(double);
        double *actual = predict_rows(&fixture, fixture.forest, row_count, "threads=3");
        ck_assert_mem_eq(actual, expected, size);
        ck_assert_mem_eq(actual + row_count * width, expected + ROW_COUNT * width, size);
        rtree_matrix x = wrap_matrix(fixture.x, row_count, FEATURE_COUNT);
        OK(rtree_forest_predict(fixture.forest, &x, nullptr, actual, nullptr, row_count * width,
                                &err));
        ck_assert_mem_eq(actual, expected, size);
        ck_assert_mem_eq(explain_rows(&fixture, fixture.forest, shap_row_count, "threads=3"),
                         expected_shap,
                         (size_t)(shap_row_count * width * (FEATURE_COUNT + 1)) * sizeof(double));
    }
}
END_TEST

START_TEST(test_stored_trees_are_compact_and_lossless)
{
    forest_fixture fixture = create_fixture(1 + _i, "");
    const rtree_forest *forest = fixture.forest;
    rtree_buffer *stored = nullptr;
    rtree_forest *loaded = nullptr;
    OK(rtree_forest_save_buffer(forest, &stored, &err));
    OK(rtree_forest_load_buffer(stored->bytes, stored->size, &loaded, &err));
    ck_assert_ptr_nonnull(loaded->predictor);
    rtree_buffer plain[2] = {};
    for (int64_t t = 0; t < rt_forest_count_estimators(forest) * forest->trees_per_estimator; t++)
        for (int i = 0; i < 2; i++) {
            const rt_forest_tree *tree = &(i ? loaded : forest)->trees[t];
            rt_write_tree_structure(&plain[i], &tree->structure);
            rt_write_doubles(&plain[i], tree->values,
                             (tree->structure.split_count + 1) * forest->leaf_width);
        }
    ck_assert_int_eq(plain[1].size, plain[0].size);
    ck_assert_mem_eq(plain[1].bytes, plain[0].bytes, (size_t)plain[0].size);
    ck_assert_int_lt(stored->size, plain[0].size * 3 / 4);
    rt_buffer_clear(&plain[0]);
    rt_buffer_clear(&plain[1]);
    rtree_buffer_free(stored);
    rtree_forest_free(loaded);
}
END_TEST

/* Returns the weights of row 0 of the queries, by training row. */
static double *compute_first_weights(const forest_fixture *fixture, int64_t first_row,
                                     int64_t row_count)
{
    rtree_matrix x = wrap_matrix(fixture->x + first_row * FEATURE_COUNT, row_count, FEATURE_COUNT);
    rtree_weights *weights = nullptr;
    OK(rtree_forest_weights(fixture->forest, fixture->data, &x, parse_options("trees=20"), &weights,
                            &err));
    double *dense = doubles(ROW_COUNT);
    ck_assert_int_gt(rtree_weights_offsets(weights)[1], 0);
    for (int64_t i = 0; i < rtree_weights_offsets(weights)[1]; i++)
        dense[rtree_weights_indices(weights)[i]] = rtree_weights_values(weights)[i];
    rtree_weights_free(weights);
    return dense;
}

/* Row 0 has weight 0, so its out-of-bag weights, from whole trees, are those of a new point. */
START_TEST(test_surrogate_weights_are_independent_of_other_queries)
{
    const char *const options[] = {"", "min_leaf=1", "max_leaves=8", "mtry=2"};
    forest_fixture fixture = create_fixture(1, options[_i]);
    for (int64_t row = 1; row < 9; row++)
        ck_assert_mem_eq(compute_first_weights(&fixture, row, 1),
                         compute_first_weights(&fixture, row, ROW_COUNT - row),
                         ROW_COUNT * sizeof(double));
    rtree_weights *whole = nullptr;
    OK(rtree_forest_weights(fixture.forest, fixture.data, nullptr, parse_options("trees=20"),
                            &whole, &err));
    double *expected = doubles(ROW_COUNT);
    for (int64_t i = 0; i < rtree_weights_offsets(whole)[1]; i++)
        expected[rtree_weights_indices(whole)[i]] = rtree_weights_values(whole)[i];
    ck_assert_mem_eq(compute_first_weights(&fixture, 0, 1), expected, ROW_COUNT * sizeof(double));
    rtree_weights_free(whole);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_compiled_results_match_traversal, 0, 2);
    tcase_add_loop_test(tests, test_results_are_independent_of_batch_threads_and_instruction_set, 0,
                        2);
    tcase_add_loop_test(tests, test_stored_trees_are_compact_and_lossless, 0, 2);
    tcase_add_loop_test(tests, test_surrogate_weights_are_independent_of_other_queries, 0, 4);
}
