/* The built-in scores and their shared helpers. To add a score, declare it here and add it to
 * `score_types` in score.c. */
#ifndef RT_SCORE_SCORES_H
#define RT_SCORE_SCORES_H

#include "score/score.h"

extern const rt_score_type rt_mean_score, rt_probability_score, rt_quantile_score;
extern const rt_score_type rt_gaussian_score, rt_gamma_score;
extern const rt_score_type rt_poisson_score, rt_bernoulli_score, rt_exponential_score;
extern const rt_score_type rt_expectile_score, rt_huber_score;
extern const rt_score_type rt_causal_score, rt_multi_arm_score, rt_causal_survival_score;
extern const rt_score_type rt_instrumental_score, rt_custom_score;

/* The maximum number of outcome columns, and of classes. */
constexpr int RT_MAX_OUTCOMES = 1024;

/* Requires `role` with at most `max_columns` columns, and values whose squares can be summed
 * without overflow. */
[[nodiscard]] rtree_status rt_score_require_role(const rt_score *score, const rtree_data *data,
                                                 rt_role_id role, int64_t max_columns,
                                                 rtree_error *err);
/* Requires one column of integer codes below `max_code_count`. Sets `code_count` to the largest
 * code plus 1. */
[[nodiscard]] rtree_status rt_score_count_codes(const rtree_data *data, rt_role_id role,
                                                const double *weight, int64_t max_code_count,
                                                int64_t *code_count, rtree_error *err);
/* Requires one outcome column that satisfies `is_valid` in every row of positive weight. `domain`
 * describes the valid values in the error message. */
[[nodiscard]] rtree_status rt_score_require_outcome(const rt_score *score, const rtree_data *data,
                                                    bool (*is_valid)(double), const char *domain,
                                                    rtree_error *err);
/* Allocates zeroed `values` and `constants`, and stores the pointers in `score`. */
[[nodiscard]] rtree_status rt_score_allocate_values(rt_score *score, int64_t column_count,
                                                    int64_t constant_count, rt_arena *arena,
                                                    double **values, double **constants,
                                                    rtree_error *err);
/* Returns the indices of the rows of positive weight, in `arena`; nullptr if out of memory. */
const int32_t *rt_score_list_active_rows(const rt_score *score, rt_arena *arena,
                                         int64_t *row_count);
/* Returns the gamma shape k with log k - digamma(k) = log_mean_ratio, which is > 0. */
double rt_solve_gamma_shape(double log_mean_ratio);
/* Fails unless `params` has a score callback. */
[[nodiscard]] rtree_status rt_custom_require_callback(const rt_score_params *params,
                                                      rtree_error *err);
/* Fails with RTREE_INVALID_MODEL unless `is_valid`. */
[[nodiscard]] rtree_status rt_score_require_valid_shape(bool is_valid, rtree_error *err);

/* Copies `column` of `role` to a column of `values`, minus the point of its range that is nearest
 * to 0, and returns that point. No magnitude increases, so no precision is lost, and a constant
 * column becomes exactly 0. Skips rows of weight 0. */
double rt_score_copy_shifted_column(const rt_score *score, rt_role role, int64_t column,
                                    double *values);
/* Copies the one-column `role` to a column of `values`. Skips rows of weight 0. */
void rt_score_copy_column(const rt_score *score, const double *role, double *values);
/* Returns the weighted median of the values, or of their absolute values. Requires column_count
 * == 1. Sets `arena->failed` if out of memory. */
double rt_score_compute_median(const rt_score *score, bool absolute, rt_arena *arena);
/* Reads one outcome column, minus its median. Allocates two constants; the first is the median. */
[[nodiscard]] rtree_status rt_score_read_centred_outcome(rt_score *score, const rtree_data *data,
                                                         rt_arena *arena, double **constants,
                                                         rtree_error *err);
/* Returns the standard deviation of normal `residuals` from their weighted median absolute value,
 * or their standard deviation if that median is 0. `weight` may be nullptr. Sets `arena->failed` if
 * out of memory. */
double rt_compute_robust_scale(const double *residuals, const double *weight, int64_t row_count,
                               rt_arena *arena);
/* Return the weighted mean and standard deviation of the column that starts at `values`. */
double rt_score_compute_mean(const rt_score *score, const double *values);
double rt_score_compute_stddev(const rt_score *score, const double *values);

/* Copies `column` of the values at `row_indices` to `out`. */
static inline void rt_score_gather_column(const rt_score *score, int64_t column,
                                          const int32_t *row_indices, int64_t row_count,
                                          double *restrict out)
{
    for (int64_t i = 0; i < row_count; i++)
        out[i] = score->values[row_indices[i] * score->column_count + column];
}

/* Sets gradient[i] to `factor` times the difference in `column` between row i and row 0 of
 * `row_indices`. Returns whether any is nonzero. */
bool rt_score_gather_gradient(const rt_score *score, int64_t column, double factor,
                              const int32_t *row_indices, int64_t row_count, double *gradient);
/* Implements compute_row_moments for a score whose moments are its values. */
void rt_score_gather_moments(const rt_score *score, const int32_t *row_indices, int64_t row_count,
                             double *moments);

/* Sets the domains of a mean score from `outcome`, which has `row_count` rows. */
[[nodiscard]] rtree_status rt_score_infer_mean_domains(rt_score *score, rt_role outcome,
                                                       const double *weight, int64_t row_count,
                                                       rt_arena *arena, rtree_error *err);

/* Requires `role` in the test rows, with the `column_count` of the model's training data. */
[[nodiscard]] rtree_status rt_test_rows_require_role(const rt_test_rows *rows, rt_role_id role,
                                                     int64_t column_count, rtree_error *err);

static inline double rt_test_rows_get_outcome(const rt_test_rows *rows, int64_t row)
{
    return rows->data.roles[RT_ROLE_OUTCOME].values[row];
}

/* Validates and copies `list`, the option `quantiles` or `expectiles`. An empty list gives 0.1, 0.5
 * and 0.9. */
[[nodiscard]] rtree_status rt_score_copy_levels(rt_score_list list, const char *option_name,
                                                rt_arena *arena, const double **levels,
                                                int64_t *level_count, rtree_error *err);
/* Appends `prefix` and `level`, as in "quantile 0.5". */
void rt_score_append_level_name(rtree_buffer *name, const char *prefix, double level);
/* Sorts `theta` so that theta[order[k]] ascends in k, which removes quantile crossing. */
void rt_score_sort_estimates(const int32_t *order, int64_t level_count, double *theta);

/* Returns the first `length` doubles of `*scratch`, and advances `*scratch` past them. */
static inline double *rt_take_scratch(double **scratch, int64_t length)
{
    *scratch += length;
    return *scratch - length;
}

#endif
