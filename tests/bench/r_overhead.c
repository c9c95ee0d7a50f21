/* The C half of r_overhead.R, which loads it with dyn.load. */
#include <rtree/rtree.h>
#include <stdlib.h>

typedef enum operation { FIT, PREDICT, PREDICT_VARIANCE, AVERAGE_EFFECT, SHAP } operation;

static rtree_data *data;
static rtree_options *options;
static rtree_forest *forest;
static rtree_matrix features;
static double *results[3];
static int64_t capacity;

void create_fixture(const double *values, const int *shape, int *status);
void run_operation(const int *code, const int *row_count, const int *repetitions, int *status);

/* `values` is column-major: the features, the outcome and the treatment. Everything that this
 * function allocates lasts until the process exits. */
void create_fixture(const double *values, const int *shape, int *status)
{
    int64_t row_count = shape[0], feature_count = shape[1];
    double *copy = malloc((size_t)(row_count * feature_count) * sizeof *copy);
    capacity = row_count * (feature_count + 1);
    for (int i = 0; i < 3; i++)
        results[i] = malloc((size_t)capacity * sizeof(double));
    for (int64_t i = 0; copy && i < row_count * feature_count; i++)
        copy[i] = values[i];
    features = (rtree_matrix){copy, row_count, feature_count, 1, row_count, RTREE_FLOAT64};
    const double *y = values + row_count * feature_count, *w = y + row_count;
    rtree_matrix outcome = {y, row_count, 1, 1, 1, RTREE_FLOAT64},
                 treatment = {w, row_count, 1, 1, 1, RTREE_FLOAT64};
    *status = rtree_data_create(&features, &data, nullptr) ||
              rtree_data_set(data, "outcome", &outcome, nullptr) ||
              rtree_data_set(data, "treatment", &treatment, nullptr) ||
              rtree_options_create(&options, nullptr) ||
              rtree_options_set_string(options, "score", "causal", nullptr) ||
              rtree_options_set_int(options, "seed", 1, nullptr) ||
              rtree_options_set_int(options, "threads", 1, nullptr);
}

static rtree_status run_once(operation code, const rtree_matrix *x)
{
    switch (code) {
    case FIT:
        rtree_forest_free(forest);
        return rtree_forest_fit(data, options, &forest, nullptr) ||
               rtree_forest_compute_oob_errors(forest, data, options, results[0], results[1],
                                               results[2], capacity, nullptr);
    case AVERAGE_EFFECT:
        return rtree_forest_average_effect(forest, data, options, results[0], results[1], 1,
                                           nullptr);
    case SHAP:
        return rtree_forest_shap(forest, data, x, options, results[0], capacity, nullptr);
    default:
        return rtree_forest_predict(forest, x, options, results[0],
                                    code == PREDICT_VARIANCE ? results[1] : nullptr, capacity,
                                    nullptr);
    }
}

/* The query is the first row_count training rows. */
void run_operation(const int *code, const int *row_count, const int *repetitions, int *status)
{
    rtree_matrix x = features;
    x.rows = *row_count;
    for (int i = 0; i < *repetitions && !*status; i++)
        *status = run_once((operation)*code, &x);
}
