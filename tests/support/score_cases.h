/* A data generator for every score, and a reference solver for its estimating equation. */
#ifndef TESTS_SUPPORT_SCORE_CASES_H
#define TESTS_SUPPORT_SCORE_CASES_H

#include "support/support.h"

constexpr int CASE_FEATURE_COUNT = 3;
constexpr int CASE_MAX_OUTPUTS = 4;
constexpr int CASE_COUNT = 20;

typedef struct observation {
    double y[2], w[2], z[3], exposure;
} observation;

typedef struct score_case {
    const char *options;
    void (*generate_row)(rt_random *random, const double *x, observation *row);
    /* psi of output k, decreasing in theta[k] given theta[0..k-1]. nullptr for treatment scores. */
    double (*psi)(const observation *row, const double *theta, int k);
    /* One letter per output: L, a location; S, a spread or rate, which scales with the outcome but
     * does not shift; E, an effect; F, free of units. */
    const char *output_kinds;
    int outcome_count, treatment_count, instrument_count;
    bool allows_shift,
        allows_scaling; /* transforms of the outcome that the score is equivariant to */
    bool has_exposure, is_discontinuous;
    rtree_score_fn score, jacobian;
} score_case;

extern const score_case score_cases[CASE_COUNT];

typedef struct score_dataset {
    const score_case *test_case;
    int64_t row_count;
    int output_count, feature_count;
    double *x, *weight; /* `weight` is initially nullptr */
    observation *observations;
} score_dataset;

/* Returns the first case whose options start with `options`. */
const score_case *find_score_case(const char *options);
score_dataset generate_dataset(const score_case *test_case, int64_t row_count, uint64_t seed);
/* Features after the first CASE_FEATURE_COUNT are noise. */
score_dataset generate_wide_dataset(const score_case *test_case, int64_t row_count,
                                    int column_count, uint64_t seed);
/* `with_zero_nuisance` sets the nuisance estimates to 0, which disables centring. */
rtree_data *create_case_data(const score_dataset *dataset, bool with_zero_nuisance);
rtree_options *create_case_options(const score_dataset *dataset, const char *extra_options);
/* Solves with one weight per row in `alpha`, by bisection or by two-stage least squares. */
void solve_reference(const score_dataset *dataset, const double *alpha, double *theta);

#endif
