/* Sparse matrices against the dense matrices with the same elements. */
#include "data/sparse_bins.h"
#include "support/support.h"
#include "tree/histogram_builder.h"

/* Bit 0 of a format selects CSC, bit 1 floats and bit 2 64-bit indices. */
enum { FORMAT_COUNT = 8, CSC_BIT = 1, FLOAT_BIT = 2, INT64_BIT = 4 };

static rtree_matrix create_dense(rt_random *random, int64_t row_count, int64_t column_count,
                                 double density)
{
    double *values = doubles(row_count * column_count);
    for (int64_t i = 0; i < row_count * column_count; i++) {
        int64_t column = i % column_count;
        if (rt_random_uniform(random) >= (column % 29 == 7 ? 0.6 : density))
            continue;
        double value = (float)normal(random);
        values[i] = value > 1.8 && column % 4 == 0 ? NAN
                    : column % 3 == 0              ? ceil(value) + 0.0
                                                   : value;
    }
    return wrap_matrix(values, row_count, column_count);
}

static void set_index(const rtree_sparse *sparse, void *array, int64_t position, int64_t value)
{
    if (sparse->index_type == RTREE_INT32)
        ((int32_t *)array)[position] = (int32_t)value;
    else
        ((int64_t *)array)[position] = value;
}

typedef struct compressed_matrix {
    rtree_matrix matrix;
    rtree_sparse *sparse;
    void *indices, *offsets;
} compressed_matrix;

/* Some zeros are stored too. */
static compressed_matrix compress(rtree_matrix dense, int format)
{
    bool is_csc = format & CSC_BIT;
    int64_t slice_count = is_csc ? dense.cols : dense.rows, count = 0;
    void *values = doubles(dense.rows * dense.cols), *indices = doubles(dense.rows * dense.cols);
    void *offsets = doubles(slice_count + 1);
    rtree_sparse *sparse = (void *)doubles(sizeof *sparse / sizeof(double));
    *sparse = (rtree_sparse){values,
                             indices,
                             offsets,
                             0,
                             format & FLOAT_BIT ? RTREE_FLOAT32 : RTREE_FLOAT64,
                             format & INT64_BIT ? RTREE_INT64 : RTREE_INT32};
    for (int64_t slice = 0; slice < slice_count; slice++) {
        for (int64_t index = 0; index < (is_csc ? dense.rows : dense.cols); index++) {
            double value = rt_matrix_get(&dense, is_csc ? index : slice, is_csc ? slice : index);
            if (value == 0 && (slice + index) % 37 != 0)
                continue;
            if (format & FLOAT_BIT)
                ((float *)values)[count] = (float)value;
            else
                ((double *)values)[count] = value;
            set_index(sparse, indices, count++, index);
        }
        set_index(sparse, offsets, slice + 1, count);
    }
    sparse->entry_count = count;
    rtree_matrix matrix = {sparse, dense.rows, dense.cols,
                           -1,     INT64_MAX,  is_csc ? RTREE_CSC : RTREE_CSR};
    return (compressed_matrix){matrix, sparse, indices, offsets};
}

static void assert_same_value(double actual, double expected)
{
    ck_assert(actual == expected || (isnan(actual) && isnan(expected)));
}

START_TEST(test_readers_match_dense_matrix)
{
    rt_random random = rt_random_create_stream((uint64_t)_i, "sparse readers", 0);
    int64_t row_count = 2 + rt_random_below(&random, 20), width = 1 + rt_random_below(&random, 12);
    rtree_matrix dense = create_dense(&random, row_count, width, rt_random_uniform(&random));
    rtree_matrix sparse = compress(dense, _i % FORMAT_COUNT).matrix;
    OK(rt_matrix_check(&sparse, "x", &err));
    int32_t rows[] = {0, 1 + rt_random_below(&random, (int32_t)row_count - 1)};
    double *block = uniforms(&random, rows[1] * width);
    rt_matrix_copy_rows(&sparse, 1, rows[1], block);
    rt_arena arena = {};
    rtree_matrix selection = rt_sparse_select_rows(&sparse, rows, 2, &arena);
    OK(rt_matrix_check(&selection, "selection", &err));
    for (int64_t j = 0; j < width; j++) {
        for (int64_t row = 0; row < row_count; row++)
            assert_same_value(rt_matrix_get(&sparse, row, j), rt_matrix_get(&dense, row, j));
        for (int64_t i = 0; i < rows[1]; i++)
            assert_same_value(block[i * width + j], rt_matrix_get(&dense, 1 + i, j));
        for (int i = 0; i < 2; i++)
            assert_same_value(rt_matrix_get(&selection, i, j), rt_matrix_get(&dense, rows[i], j));
    }
    rt_arena_free(&arena);
}
END_TEST

/* Applies the definition to each entry. Returns false if the structure is malformed. */
static bool expand_reference(const rtree_matrix *matrix, double *values)
{
    const rtree_sparse *sparse = matrix->values;
    bool is_csr = matrix->type == RTREE_CSR;
    for (int64_t slice = 0; slice < (is_csr ? matrix->rows : matrix->cols); slice++) {
        int64_t begin = rt_sparse_get_offset(sparse, slice);
        int64_t end = rt_sparse_get_offset(sparse, slice + 1);
        if (begin < 0 || end < begin || end > sparse->entry_count)
            return false;
        for (int64_t entry = begin; entry < end; entry++) {
            int64_t index = rt_sparse_get_index(sparse, entry);
            if (index < 0 || index >= (is_csr ? matrix->cols : matrix->rows) ||
                (entry > begin && index <= rt_sparse_get_index(sparse, entry - 1)))
                return false;
            values[is_csr ? slice * matrix->cols + index : index * matrix->cols + slice] =
                rt_sparse_get_value(sparse, entry);
        }
    }
    return true;
}

START_TEST(test_corrupted_structure_is_refused_or_read_correctly)
{
    enum { ROWS = 6, COLUMNS = 9, TRIAL_COUNT = 300 };
    static const int64_t extremes[] = {INT32_MIN, INT32_MAX, INT64_MIN + 1, (int64_t)1 << 32};
    rt_random random = rt_random_create_stream((uint64_t)_i, "sparse corruption", 0);
    int refused_count = 0;
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        compressed_matrix x = compress(create_dense(&random, ROWS, COLUMNS, 0.4), _i);
        int32_t entry_count = (int32_t)x.sparse->entry_count;
        int32_t count = trial % 2 ? entry_count : (int32_t)rt_sparse_count_slices(&x.matrix) + 1;
        int64_t value = trial % 7 == 0
                            ? extremes[rt_random_below(&random, 4)]
                            : rt_random_below(&random, trial % 2 ? 12 : entry_count + 3) - 1;
        set_index(x.sparse, trial % 2 ? x.indices : x.offsets, rt_random_below(&random, count),
                  value);
        double expected[ROWS * COLUMNS] = {}, actual[ROWS * COLUMNS];
        bool is_valid = expand_reference(&x.matrix, expected);
        ck_assert_int_eq(rt_matrix_check(&x.matrix, "x", &err),
                         is_valid ? RTREE_OK : RTREE_INVALID_DATA);
        refused_count += !is_valid;
        if (is_valid) {
            rt_matrix_copy_rows(&x.matrix, 0, ROWS, actual);
            ck_assert_mem_eq(actual, expected, sizeof actual);
        }
    }
    ck_assert(refused_count > TRIAL_COUNT / 2 && refused_count < TRIAL_COUNT - 10);
}
END_TEST

START_TEST(test_malformed_structure_sets_error_message)
{
    double values[] = {1, 2, INFINITY};
    int32_t indices[] = {2, 1, 0}, offsets[] = {0, 2, 4};
    rtree_sparse sparse = {values, indices, offsets, 3, RTREE_INT32, RTREE_FLOAT64};
    rtree_matrix x = {&sparse, 2, 3, 0, 0, RTREE_CSR};
    rtree_data *data = nullptr;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_ARGUMENT, "unknown value_type 32");
    sparse.value_type = RTREE_FLOAT64;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_ARGUMENT, "unknown index_type 0");
    sparse.index_type = RTREE_INT32;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_DATA, "offsets[2] of x is 4");
    offsets[2] = 3;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_DATA, "column index 1 after 2; sort");
    indices[1] = 2;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_DATA, "sum repeated ones");
    indices[1] = 3;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_DATA, "the column count is 3");
    indices[1] = 1;
    indices[0] = 0;
    sparse.indices = nullptr;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_ARGUMENT, "indices of x are NULL");
    sparse.indices = indices;
    OK(rtree_data_create(&x, &data, &err));
    sparse = (rtree_sparse){}; /* the handle has its own copy */
    FAILS(rt_data_check_features(data, &err), RTREE_INVALID_DATA,
          "x in row 1, column 0 is infinite");
    rtree_data_free(data);
    x.values = nullptr;
    FAILS(rtree_data_create(&x, &data, &err), RTREE_INVALID_ARGUMENT, "point to an rtree_sparse");
}
END_TEST

static rt_bin_tree build_tree(const rt_bins *bins, rt_tree_gradients gradients, rt_arena *arena)
{
    enum { MAX_LEAVES = 40, CHANNEL_COUNT = 2 };
    int32_t feature_count = (int32_t)bins->feature_count;
    rt_histogram_builder *builder = rt_histogram_builder_create(
        bins, gradients.row_count, CHANNEL_COUNT, MAX_LEAVES, feature_count, arena);
    /* In smaller nodes features tie, and the two storages order their candidates differently. */
    rt_histogram_tree_params params = {.max_leaves = MAX_LEAVES, .max_depth = 12, .min_leaf = 6};
    rt_bin_tree tree = {};
    /* The second tree must not see the candidates of the first. */
    for (int32_t stride = 1; stride <= 2; stride++) {
        rt_random random = rt_random_create_stream(1, "sparse tree", stride);
        for (int32_t feature = stride - 1; feature < feature_count; feature += stride)
            rt_histogram_builder_add_feature(builder, feature, 0, 1, &random);
        tree = rt_build_histogram_tree(builder, &params, gradients, &random);
    }
    return tree;
}

static rt_bins expand_bins(rt_bins bins, const rtree_matrix *x, rt_arena *arena)
{
    bins.features = RT_NEW_COPY(arena, rt_binned_feature, bins.features, bins.feature_count);
    bins.sparse_rows = (rt_sparse_rows){};
    for (int64_t j = 0; j < bins.feature_count; j++) {
        rt_binned_feature *feature = &bins.features[j];
        ck_assert(rt_is_sparse_feature(feature) == (j % 29 != 7));
        if (!rt_is_sparse_feature(feature))
            continue;
        uint8_t *row_bins = RT_NEW_ZERO(arena, uint8_t, bins.row_count + RT_BIN_PADDING);
        for (int64_t row = 0; row < bins.row_count; row++)
            while (rt_matrix_get(x, row, j) > feature->upper_edges[row_bins[row]])
                row_bins[row]++;
        feature->variants[0].row_bins = feature->row_bins = row_bins;
        feature->sparse = (rt_sparse_bins){};
    }
    return bins;
}

START_TEST(test_sparse_bins_give_the_tree_of_dense_bins)
{
    enum { ROWS = 4500, COLUMNS = 80, TREE_ROWS = 3000 };
    rt_random random = rt_random_create_stream((uint64_t)_i, "sparse bins", 0);
    rtree_matrix x = create_dense(&random, ROWS, COLUMNS, 0.04 + 0.04 * _i);
    rtree_data *data = create_data(x.values, ROWS, COLUMNS, nullptr);
    rt_arena arena = {};
    int32_t *rows = RT_NEW(&arena, int32_t, TREE_ROWS);
    float *gradients = RT_NEW(&arena, float, 2 * (int64_t)TREE_ROWS);
    float *hessians = RT_NEW(&arena, float, 2 * (int64_t)TREE_ROWS);
    for (int32_t i = 0; i < 2 * TREE_ROWS; i++) {
        rows[i / 2] = i / 2 * ROWS / TREE_ROWS;
        gradients[i] = (float)normal(&random);
        hessians[i] = (float)(0.5 + rt_random_uniform(&random));
    }
    rt_sample sample;
    rt_bins bins;
    OK(rt_sample_create(data, nullptr, &arena, &sample, &err));
    OK(rt_bins_create(data, &sample, gradients, nullptr, (rt_execution){.max_threads = 1}, &arena,
                      &bins, &err));
    rt_bins dense_bins = expand_bins(bins, &x, &arena);
    rt_tree_gradients input = {rows, TREE_ROWS, gradients, hessians};
    rt_bin_tree actual = build_tree(&bins, input, &arena);
    rt_bin_tree expected = build_tree(&dense_bins, input, &arena);
    ck_assert_int_ge(expected.split_count, 12);
    ck_assert_int_eq(actual.split_count, expected.split_count);
    ck_assert_mem_eq(actual.row_leaves, expected.row_leaves, ROWS);
    rt_arena_free(&arena);
}
END_TEST

static void free_data(void *data)
{
    rtree_data_free(data);
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

static void free_buffer(void *buffer)
{
    rtree_buffer_free(buffer);
}

enum { FIT_ROWS = 400, FIT_COLUMNS = 72 };

/* The last rows are copies of the first, and the first has weight 0. */
static rtree_data *create_fit_data(const rtree_matrix *x, bool has_treatment)
{
    double *y = doubles(FIT_ROWS), *treatment = doubles(FIT_ROWS), *weights = doubles(FIT_ROWS);
    for (int64_t row = 0; row < FIT_ROWS; row++) {
        rt_random random = rt_random_create_stream(0, "sparse outcome", row % (FIT_ROWS - 40));
        treatment[row] = rt_random_below(&random, 2);
        y[row] = 0.3 * normal(&random) + treatment[row];
        for (int64_t j = 1; j < 12; j++)
            y[row] += j % 4 ? 2 * rt_matrix_get(x, row, j) : 0;
        weights[row] = row > 0;
    }
    rtree_data *data = nullptr;
    OK(rtree_data_create(x, &data, &err));
    defer_free(data, free_data);
    set_role(data, "outcome", y, FIT_ROWS, 1);
    set_role(data, "weight", weights, FIT_ROWS, 1);
    if (has_treatment)
        set_role(data, "treatment", treatment, FIT_ROWS, 1);
    return data;
}

static rtree_matrix create_fit_features(void)
{
    rt_random random = rt_random_create_stream(1, "sparse features", 0);
    rtree_matrix source = create_dense(&random, FIT_ROWS, FIT_COLUMNS, 0.05);
    double *values = doubles((int64_t)FIT_ROWS * FIT_COLUMNS);
    for (int64_t row = 0; row < FIT_ROWS; row++)
        rt_matrix_copy_rows(&source, row % (FIT_ROWS - 40), 1, values + row * FIT_COLUMNS);
    return wrap_matrix(values, FIT_ROWS, FIT_COLUMNS);
}

START_TEST(test_forest_is_independent_of_format)
{
    static const char *const cases[] = {"stages=4", "score=causal stages=3", "stages=1"};
    const rtree_options *options = parse_options("%s trees=8 threads=1", cases[_i]);
    rtree_matrix dense = create_fit_features();
    rtree_matrix formats[] = {dense, compress(dense, FLOAT_BIT).matrix,
                              compress(dense, CSC_BIT | INT64_BIT).matrix};
    rtree_buffer *buffers[3];
    double *results[3];
    for (int i = 0; i < 3; i++) {
        rtree_data *data = create_fit_data(&formats[i], _i == 1);
        int64_t copy_count = 0;
        OK(rtree_data_count_duplicates(data, nullptr, &copy_count, &err));
        ck_assert_int_eq(copy_count, 39);
        rtree_forest *forest = nullptr;
        OK(rtree_forest_fit(data, options, &forest, &err));
        defer_free(forest, free_forest);
        OK(rtree_forest_save_buffer(forest, &buffers[i], &err));
        defer_free(buffers[i], free_buffer);
        double *values = results[i] = doubles(4 * (int64_t)FIT_ROWS);
        OK(rtree_forest_predict(forest, &formats[i], nullptr, values, values + FIT_ROWS, FIT_ROWS,
                                &err));
        values += 2 * (int64_t)FIT_ROWS;
        OK(rtree_forest_predict_oob(forest, data, nullptr, values, values + FIT_ROWS, FIT_ROWS,
                                    &err));
        ck_assert_int_eq(rtree_buffer_size(buffers[i]), rtree_buffer_size(buffers[0]));
        ck_assert(memcmp(rtree_buffer_bytes(buffers[i]), rtree_buffer_bytes(buffers[0]),
                         (size_t)rtree_buffer_size(buffers[0])) == 0);
        for (int64_t k = 0; k < 4 * (int64_t)FIT_ROWS; k++)
            assert_same_value(results[i][k], results[0][k]);
    }
}
END_TEST

/* Each limit makes another allocation fail, without the estimate that max_memory applies first. */
START_TEST(test_failed_allocation_stops_sparse_fit)
{
    rtree_matrix x = compress(create_fit_features(), 0).matrix;
    rtree_data *data = create_fit_data(&x, true);
    const rtree_options *options = parse_options("score=causal stages=2 trees=4 threads=1");
    rtree_status status = RTREE_LIMIT_EXCEEDED;
    int failure_count = -1;
    for (int64_t limit = 1000; status != RTREE_OK; limit += limit / 24, failure_count++) {
        rt_call call;
        rt_begin_call(&call, &err);
        rt_limit_call_memory(limit);
        rtree_forest *forest = nullptr;
        status = rtree_forest_fit(data, options, &forest, &err);
        rtree_forest_free(forest);
        rt_end_call(&call);
        ck_assert_msg(status == RTREE_OK || status == RTREE_LIMIT_EXCEEDED, "%s", err.message);
    }
    ck_assert_int_gt(failure_count, 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_readers_match_dense_matrix, 0, 4 * FORMAT_COUNT);
    tcase_add_loop_test(tests, test_corrupted_structure_is_refused_or_read_correctly, 0,
                        FORMAT_COUNT);
    tcase_add_test(tests, test_malformed_structure_sets_error_message);
    tcase_add_loop_test(tests, test_sparse_bins_give_the_tree_of_dense_bins, 0, 2);
    tcase_add_loop_test(tests, test_forest_is_independent_of_format, 0, 3);
    tcase_add_test(tests, test_failed_allocation_stops_sparse_fit);
}
