/* Simulated trials with known treatment effects. */
#ifndef TESTS_UNIT_EFFECTS_TRIALS_H
#define TESTS_UNIT_EFFECTS_TRIALS_H

#include "support/support.h"

static constexpr int FEATURE_COUNT = 3;

/* The features are uniform and the noise variance is 1. The propensity and the outcome increase
 * with x0. The effect is 1 + slope * (x1 - 1/2), so its average is 1. */
typedef struct simulated_trial {
    int64_t row_count;
    double *x, *treatment, *outcome, *propensity, *mean, *effect;
} simulated_trial;

simulated_trial make_trial(uint64_t seed, int64_t row_count, double slope);
/* Redraws the treatment and the outcome, after a change to the propensity or the effect. */
void draw_trial(const simulated_trial *trial, uint64_t seed);
/* Creates data with the roles "outcome" and "treatment". */
rtree_data *create_trial_data(const simulated_trial *trial);
/* Also sets the true nuisance functions and effects, for a summary without a forest. */
rtree_data *create_oracle_data(const simulated_trial *trial);

/* Creates data whose binary instrument is the trial's treatment. A row complies with probability
 * 0.3 + 0.6 x1, and is otherwise treated if its noise is positive. Sets the true nuisance functions
 * if `with_true_nuisance`. */
rtree_data *create_instrumental_data(const simulated_trial *trial, uint64_t seed,
                                     bool with_true_nuisance);

/* E[1 / (e (1 - e))] = 4 log 3: the variance of a doubly robust score under a constant effect. */
static constexpr double SCORE_VARIANCE = 4.394;
/* The variances of the influence functions of the populations "all" and "compliers", in the
 * instrumental data of a trial with slope 6. */
static constexpr double INSTRUMENTAL_VARIANCE = 19.3;
static constexpr double COMPLIER_VARIANCE = 17.0;

typedef struct effect_estimate {
    double estimate, std_error;
} effect_estimate;

effect_estimate estimate_average(const rtree_forest *forest, const rtree_data *data,
                                 const rtree_options *options);
effect_estimate get_table_estimate(const rtree_table *table, int64_t row);
/* Returns the asymptotic standard error of the average effect over `population`, from the true
 * propensities and effects. */
double compute_oracle_std_error(const simulated_trial *trial, const char *population);

/* Asserts that the estimate is within 3.5 `expected_std_error` of `expected`, and that the reported
 * standard error is within 20% of `expected_std_error`, which must not come from the library. */
#define ASSERT_ESTIMATE(actual, expected, expected_std_error)                            \
    do {                                                                                 \
        effect_estimate checked = (actual);                                              \
        ck_assert_double_eq_tol(checked.estimate, expected, 3.5 * (expected_std_error)); \
        ck_assert_double_eq_tol(checked.std_error, expected_std_error,                   \
                                0.2 * (expected_std_error));                             \
    } while (0)
#define GET_CELL(table, row, column) rtree_table_value(table, row, column)
#define ASSERT_RELATIVE_EQ(actual, expected) \
    ck_assert_double_eq_tol(actual, expected, 1e-9 * fabs(expected) + 1e-300)

/* Both results are freed when the test ends. */
rtree_forest *fit_forest(const rtree_data *data, const rtree_options *options);
rtree_table *defer_table_free(rtree_table *table);

#endif
