/* A tour of rtree on the RAND Health Insurance Experiment: does free care increase doctor visits?
 * data/README.md describes and credits the data. */
#include <stdio.h>
#include <stdlib.h>

#include <rtree/rtree.h>

/* The columns of the data. Those before FEATURE_COUNT are the features. */
enum {
    AGE,
    FEMALE,
    CHRONIC_DISEASES,
    SITE = 7,
    FEATURE_COUNT,
    FAMILY = FEATURE_COUNT,
    FREE_CARE,
    VISITS,
    SPENDING,
    COLUMN_COUNT
};

static const double rows[][COLUMN_COUNT] = {
#include "data/rand_hie.inc"
};
enum { ROW_COUNT = sizeof rows / sizeof rows[0], SITE_COUNT = 5 };

static const char *const feature_names[FEATURE_COUNT] = {
    "age", "female", "chronic_diseases", "health", "income", "education", "family_size", "site"};

/* The query points: members of a family of four with a median income. */
enum { QUERY_COUNT = 3 };
static const double queries[QUERY_COUNT][FEATURE_COUNT] = {
    {10, 0, 10, 0, 8000, 12, 4, 0}, {30, 0, 5, 0, 8000, 12, 4, 0}, {50, 1, 20, 1, 8000, 12, 4, 0}};

static rtree_error err;

static void check_status(rtree_status status)
{
    if (status != RTREE_OK) {
        (void)fprintf(stderr, "%s: %s\n", rtree_status_string(status), err.message);
        exit(EXIT_FAILURE);
    }
}

/* Returns a view of `column_count` columns. Nothing is copied. */
static rtree_matrix view_columns(int first_column, int column_count)
{
    return (rtree_matrix){&rows[0][first_column], ROW_COUNT, column_count,
                          COLUMN_COUNT,           1,         RTREE_FLOAT64};
}

static void set_role(rtree_data *data, const char *role, int column)
{
    rtree_matrix values = view_columns(column, 1);
    check_status(rtree_data_set(data, role, &values, &err));
}

/* Creates the data with the first `feature_count` features. Plans were assigned to families, so
 * each family is a cluster. */
static rtree_data *create_data(int feature_count)
{
    rtree_matrix x = view_columns(0, feature_count);
    rtree_data *data = NULL;
    check_status(rtree_data_create(&x, &data, &err));
    for (int column = 0; column < feature_count; column++)
        check_status(rtree_data_set_column_name(data, column, feature_names[column], &err));
    if (feature_count > SITE)
        check_status(rtree_data_set_levels(data, SITE, NULL, SITE_COUNT, &err));
    set_role(data, "outcome", VISITS);
    set_role(data, "cluster", FAMILY);
    return data;
}

static rtree_options *create_options(const char *key, const char *value)
{
    rtree_options *options = NULL;
    check_status(rtree_options_create(&options, &err));
    check_status(rtree_options_set_string(options, key, value, &err));
    return options;
}

static void print_interval(const char *label, double estimate, double lower, double upper)
{
    printf("  %-36s %5.2f   95%% interval %5.2f to %5.2f\n", label, estimate, lower, upper);
}

/* An average over many families is normally distributed. */
static void print_average(const char *label, double estimate, double std_error)
{
    print_interval(label, estimate, estimate - 1.96 * std_error, estimate + 1.96 * std_error);
}

static void print_predictions(const rtree_forest *forest)
{
    rtree_matrix x = {queries, QUERY_COUNT, FEATURE_COUNT, FEATURE_COUNT, 1, RTREE_FLOAT64};
    double estimates[QUERY_COUNT], lower[QUERY_COUNT], upper[QUERY_COUNT];
    check_status(rtree_forest_predict(forest, &x, NULL, estimates, NULL, QUERY_COUNT, &err));
    check_status(rtree_forest_predict_interval(forest, &x, NULL, lower, upper, QUERY_COUNT, &err));
    for (int i = 0; i < QUERY_COUNT; i++) {
        char label[64];
        (void)snprintf(label, sizeof label, "%s, age %.0f, disease index %.0f",
                       queries[i][FEMALE] > 0 ? "female" : "male", queries[i][AGE],
                       queries[i][CHRONIC_DISEASES]);
        print_interval(label, estimates[i], lower[i], upper[i]);
    }
}

static void print_difference_in_means(void)
{
    double row_counts[2] = {0}, sums[2] = {0};
    for (int row = 0; row < ROW_COUNT; row++) {
        int arm = (int)rows[row][FREE_CARE];
        row_counts[arm]++;
        sums[arm] += rows[row][VISITS];
    }
    printf("  %-36s %5.2f\n", "unadjusted difference in means",
           sums[1] / row_counts[1] - sums[0] / row_counts[0]);
}

static void run_regression_forest(const rtree_data *data)
{
    rtree_forest *forest = NULL;
    check_status(rtree_forest_fit(data, NULL, &forest, &err));
    puts("\nA regression forest: expected doctor visits in a year");
    print_predictions(forest);
    rtree_forest_free(forest);
}

static void run_causal_forest(const rtree_data *data)
{
    rtree_options *fit_options = create_options("score", "causal");
    rtree_options *treated_options = create_options("population", "treated");
    rtree_forest *forest = NULL;
    check_status(rtree_forest_fit(data, fit_options, &forest, &err));

    puts("\nA causal forest: the effect of free care on visits, against 95% coinsurance");
    double effect = 0, std_error = 0;
    check_status(rtree_forest_average_effect(forest, data, NULL, &effect, &std_error, 1, &err));
    print_average("average effect", effect, std_error);
    check_status(
        rtree_forest_average_effect(forest, data, treated_options, &effect, &std_error, 1, &err));
    print_average("average effect on the treated", effect, std_error);
    print_difference_in_means();
    print_predictions(forest);

    rtree_table *calibration = NULL;
    check_status(rtree_forest_calibration(forest, data, NULL, &calibration, &err));
    printf("  Test that the effect is constant: p = %.2f\n",
           rtree_table_value(calibration, 1, "p_value"));
    rtree_table_free(calibration);
    rtree_forest_free(forest);
    rtree_options_free(treated_options);
    rtree_options_free(fit_options);
}

static void run_single_tree(const rtree_data *data)
{
    rtree_tree *tree = NULL;
    rtree_buffer *rules = NULL;
    check_status(rtree_tree_fit(data, NULL, &tree, &err));
    check_status(rtree_tree_export(tree, "rules", NULL, &rules, &err));
    printf("\nA single tree, pruned without cross-validation: visits in a year\n%s",
           rtree_buffer_bytes(rules));
    rtree_buffer_free(rules);
    rtree_tree_free(tree);
}

static void run_kernel_regression(void)
{
    static const double ages[] = {10, 30, 50};
    enum { AGE_COUNT = sizeof ages / sizeof ages[0] };
    rtree_matrix x = {ages, AGE_COUNT, 1, 1, 1, RTREE_FLOAT64};
    rtree_data *data = create_data(1);
    rtree_kernel *kernel = NULL;
    double estimates[AGE_COUNT], lower[AGE_COUNT], upper[AGE_COUNT];
    check_status(rtree_kernel_fit(data, NULL, &kernel, &err));
    check_status(rtree_kernel_predict(kernel, &x, NULL, estimates, NULL, AGE_COUNT, &err));
    check_status(rtree_kernel_predict_interval(kernel, &x, NULL, lower, upper, AGE_COUNT, &err));
    printf("\nA local linear kernel: visits by age, with a bandwidth of %.1f years\n",
           rtree_kernel_bandwidths(kernel)[0]);
    for (int i = 0; i < AGE_COUNT; i++) {
        char label[64];
        (void)snprintf(label, sizeof label, "age %.0f", ages[i]);
        print_interval(label, estimates[i], lower[i], upper[i]);
    }
    rtree_kernel_free(kernel);
    rtree_data_free(data);
}

int main(void)
{
    printf("rtree %s: %d people in the RAND Health Insurance Experiment\n"
           "(data of the RAND Corporation, in the extract of Cameron and Trivedi 2005)\n",
           rtree_version_string(), ROW_COUNT);
    rtree_data *data = create_data(FEATURE_COUNT);
    run_regression_forest(data);
    run_single_tree(data);
    set_role(data, "treatment", FREE_CARE);
    run_causal_forest(data);
    rtree_data_free(data);
    run_kernel_regression();
    return 0;
}
