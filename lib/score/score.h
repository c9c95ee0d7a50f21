/* A score: the psi of a local estimating equation, sum_i alpha_i(x) psi_theta(row i) = 0. One score
 * serves trees, forests and kernels, which differ only in the weights alpha. */
#ifndef RT_SCORE_SCORE_H
#define RT_SCORE_SCORE_H

#include "data/sample.h"
#include "io/serialization.h"
#include "options/score_params.h"
#include "score/domain.h"

constexpr int RT_MAX_ARMS = 64;
/* The arm of a row that counts towards no minimum, such as a censored row. */
constexpr int RT_NO_ARM = 255;
static_assert(RT_MAX_ARMS <= RT_NO_ARM && RT_NO_ARM <= UINT8_MAX, "an arm is stored in a uint8_t");

typedef struct rt_score rt_score;
typedef struct rt_test_rows rt_test_rows;

/* The split targets of one node; index i is the node's i-th row. With sample weights w, the
 * splitter centres the gradients, computes G_k = sum w_i gradient_ki and H = sum w_i hessian_i in
 * each child, and maximises sum_k G_k^2 / H over both children. A common scale factor on all
 * gradients does not change the split. */
typedef struct rt_gradients {
    double *gradient; /* component k of index i is gradient[k * stride + i] */
    int64_t stride;
    double *hessian; /* >= 0; only if the score has `has_hessian` */
    uint8_t *arm;    /* < `arm_count`, or RT_NO_ARM; only if `arm_count` > 0 */
    /* Minimum row count of each arm in a child. Preset to min_leaf; a score may increase it. */
    int32_t min_arm_rows[RT_MAX_ARMS];
    /* Initially false. Set if a user callback failed; the fit must then return
     * RTREE_CALLBACK_FAILED. */
    bool callback_failed;
} rt_gradients;

/* The training rows that have weight at one query point. */
typedef struct rt_neighbours {
    int64_t row_count;
    const int32_t *row_indices; /* distinct; in the order of `sorted_rows`, if the score has it */
    const double *alpha;        /* > 0, with sum 1; sample weights included */
    /* The local polynomial theta_i = theta + sum_t slope_t design_it. Requires
     * `supports_polynomial`. */
    int64_t term_count;   /* excluding the intercept; 0 for a local constant */
    const double *design; /* row_count x term_count, 0 at the query point, of order 1 */
    double ridge_penalty; /* penalty on the squared slopes */
} rt_neighbours;

typedef struct rt_score_type {
    const char *name;
    /* The number of roles centred by nuisance models: 0; 2 (outcome_fit and treatment_fit); or 3
     * (also instrument_fit). */
    int centred_role_count;
    bool supports_polynomial; /* solve_rows accepts term_count > 0 */
    bool is_censored;         /* reads the pseudo-outcome that the censoring model computes */
    bool needs_sorted_rows;   /* `sorted_rows` sorts the rows by column 0 of `values` */
    /* The loss that boosting minimises; nullptr if the score supports only random forests. */
    const struct rt_objective_type *objective;

    /* Optional. Rewrites the roles of `view` before nuisance estimation; see rt_score_expand_roles.
     */
    rtree_status (*expand_roles)(rtree_data *view, rt_arena *arena, rtree_error *err);
    /* Validates the roles of `data`, and sets the dimensions, `constants` and `values`. `row_count`
     * and `weight` are already set. Rows of weight 0 must not affect a constant. */
    rtree_status (*read_data)(rt_score *score, const rtree_data *data,
                              const rt_score_params *params, rt_arena *arena, rtree_error *err);
    /* Sets the derived fields from the stored fields and `params`. Also runs after a load, so it
     * must validate the stored fields, and for each prediction, so it must be fast. */
    rtree_status (*configure)(rt_score *score, const rt_score_params *params, rt_arena *arena,
                              rtree_error *err);
    /* Fills `gradients` for a node; `row_indices` is in the order of `sorted_rows`, if the score
     * has it. Returns false if the node must be a leaf. */
    bool (*compute_gradients)(const rt_score *score, const int32_t *row_indices, int64_t row_count,
                              rt_gradients *gradients, double *scratch);

    /* Writes row_count x moment_count values. If `moment_count` > 0, the estimate depends on the
     * rows only through the weighted means of these values, so a model need not store its rows. */
    void (*compute_row_moments)(const rt_score *score, const int32_t *row_indices,
                                int64_t row_count, double *moments);
    /* Writes output_count estimates to `theta` and, unless `jacobian` is nullptr, their
     * output_count x moment_count derivatives with respect to `means`. */
    rtree_reason (*solve_moments)(const rt_score *score, const double *means, double *theta,
                                  double *jacobian, double *scratch);

    /* Writes (1 + term_count) x output_count values to `theta`: the estimates, then the slopes of
     * each term. Unless `influence` is nullptr, also writes row_count x output_count influences:
     * the estimation error is about sum_i alpha_i influence_i, which is 0 at the solution. Optional
     * if `moment_count` > 0. With RTREE_REASON_TOO_FEW_ROWS, `theta` is valid and some influences
     * are NaN. */
    rtree_reason (*solve_rows)(const rt_score *score, const rt_neighbours *neighbours,
                               double *theta, double *influence, double *scratch);
    /* Returns the unweighted loss of `theta` at `row`, for tuning, bandwidth selection and
     * importance. nullptr for the custom score, which has no loss. */
    double (*compute_loss)(const rt_score *score, int64_t row, const double *theta,
                           double *scratch);
    /* Validates the roles of test rows against the model's `score`, and may read them into
     * rows->score. If nullptr, the outcome must have `outcome_count` columns. */
    rtree_status (*read_test_rows)(const rt_score *score, rt_test_rows *rows, rt_arena *arena,
                                   rtree_error *err);
    /* Returns the loss that rtree_NOUN_compute_loss averages: the literature's, in the outcome's
     * units. nullptr for the custom score. */
    double (*compute_test_loss)(const rt_score *score, const rt_test_rows *rows, int64_t row,
                                const double *theta);
    /* Optional. Returns the domain of an output that has none in `domains`; by default, all reals.
     */
    rt_domain (*get_domain)(const rt_score *score, int64_t output);
    /* Optional. */
    rt_joint_constraint (*get_joint_constraint)(const rt_score *score);
    /* Optional. Returns the length of `scratch`, in doubles, that the functions above require. */
    int64_t (*get_scratch_size)(const rt_score *score, int64_t row_count, int64_t term_count);
    /* Optional. Appends a name such as "quantile 0.5". output_names.c names the other outputs. */
    void (*append_output_name)(const rt_score *score, int64_t output, rtree_buffer *name);
    /* Optional. May write a warning to `err`; see rt_score_set_warning. */
    void (*set_warning)(const rt_score *score, rtree_error *err);
} rt_score_type;

struct rt_score {
    const rt_score_type *type;

    /* Stored with a model. */
    int64_t outcome_count, treatment_count,
        instrument_count; /* dimensions, as the type defines them */
    int64_t constant_count;
    const double *constants; /* centres, scales, class labels */
    int64_t link_constant_count;
    const double *link_constants; /* of a composite model's inverse link; none in other models */
    int64_t domain_count;
    const rt_domain *domains; /* by output, if inferred from the data; none in format 1 */
    /* The robust standard deviation of out-of-bag residuals, or 0 if unknown. It determines Huber's
     * default threshold when the score is next configured. */
    double residual_scale;
    int64_t row_count, column_count;
    const double *values;       /* row_count x column_count; nullptr in a model of moments only */
    const double *weight;       /* as in rt_sample; nullptr in a model of moments only */
    const int32_t *sorted_rows; /* all row indices, if `needs_sorted_rows`; otherwise nullptr */

    /* Derived by `configure`. */
    int64_t output_count, gradient_count, moment_count;
    int arm_count;
    int64_t default_min_leaf; /* a forest's default min_leaf; 0 selects the option table's */
    bool has_hessian;
    const void *state; /* private to the type */
};

/* Rows that a model was not fitted on. */
struct rt_test_rows {
    rtree_data data; /* a view, with the nuisance estimates that the score requires */
    rt_score score;  /* has its type, row_count and weight; read_test_rows may set the rest */
};

/* Returns nullptr if no score type is called `name`. */
const rt_score_type *rt_score_find_type_by_name(const char *name);
/* Looks up the type that the option `score` names. The error message lists the valid names. */
[[nodiscard]] rtree_status rt_score_find_type(const rtree_options *options,
                                              const rt_score_type **type, rtree_error *err);
/* Sets `view` to `data` with the roles in the form that `type` reads: for `multi_arm`, a column of
 * arm codes becomes indicators of the arms 1, 2, ... Idempotent. */
[[nodiscard]] rtree_status rt_score_expand_roles(const rtree_data *data, const rt_score_type *type,
                                                 rt_arena *arena, rtree_data *view,
                                                 rtree_error *err);
/* Reads and configures the score of a fit. `data` must have the nuisance estimates that
 * `centred_role_count` requires. Allocates in `arena`, and borrows the weights of `sample`. */
[[nodiscard]] rtree_status rt_score_create(const rtree_data *data, const rt_sample *sample,
                                           const rtree_options *options, rt_arena *arena,
                                           rt_score *score, rtree_error *err);
/* Makes a deep copy; `with_rows` selects whether it has `values`, `weight` and `sorted_rows`. */
[[nodiscard]] rtree_status rt_score_copy_for_model(const rt_score *score, bool with_rows,
                                                   const rtree_options *options, rt_arena *arena,
                                                   rt_score *copy, rtree_error *err);
/* Sets `query` to a view of `score`, configured by `call_options` overlaid on `fit_options`. */
[[nodiscard]] rtree_status rt_score_create_query_view(const rt_score *score,
                                                      const rtree_options *fit_options,
                                                      const rtree_options *call_options,
                                                      rt_arena *arena, rt_score *query,
                                                      rtree_error *err);

/* Returns whether leaves should store moments. With many classes or outcomes, row indices take much
 * less memory. */
static inline bool rt_score_should_store_moments(const rt_score *score)
{
    return score->moment_count > 0 &&
           score->moment_count <= 16 * rt_max(1, score->default_min_leaf);
}

/* Returns the length of `scratch`, in doubles, that any function of `score` requires for up to
 * `row_count` rows. */
int64_t rt_score_get_scratch_size(const rt_score *score, int64_t row_count, int64_t term_count);
/* Solves as solve_rows does, for any score. Uses the moments if they determine the estimate. */
rtree_reason rt_score_solve(const rt_score *score, const rt_neighbours *neighbours, double *theta,
                            double *influence, double *scratch);
/* Call after a successful fit. Writes a warning to `err` if the data limits the estimates, as poor
 * overlap does; otherwise clears the message. */
void rt_score_set_warning(const rt_score *score, rtree_error *err);
/* Implements rtree_NOUN_outputs_for, except for its null checks. */
[[nodiscard]] rtree_status rt_score_count_outputs(const rt_score *score,
                                                  const rtree_options *fit_options,
                                                  const rtree_options *call_options,
                                                  int64_t *output_count, rtree_error *err);

void rt_write_score(rtree_buffer *out, const rt_score *score);
/* Deserialises, validates and configures `score`; `options` are those of the fit. */
void rt_read_score(rt_reader *in, const rtree_options *options, rt_score *score);

#endif
