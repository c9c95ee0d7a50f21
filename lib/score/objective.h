/* The loss that boosting minimizes. A score supplies it, and the trainer knows nothing else about
 * the score.
 *
 * A booster predicts output_count raw values for each row. Its link value k is
 * base_scores[k] + scales[k] * raw[k], and the score's inverse link maps the link values to the
 * estimates. An objective chooses base_scores so that raw = 0 is the best constant model, and
 * scales so that raw values are of order 1, because they are stored as floats.
 *
 * The results must have the same bits on every platform: use rt_exp and rt_log, and no other
 * transcendental function of the C library. */
#ifndef RT_SCORE_OBJECTIVE_H
#define RT_SCORE_OBJECTIVE_H

#include "data/sample.h"
#include "score/score.h"

typedef struct rt_objective rt_objective;

/* A batch of rows. The raw value k of rows[i] is raw[rows[i] * output_count + k]. */
typedef struct rt_objective_batch {
    const int32_t *rows;
    int64_t row_count;
    const float *raw;
} rt_objective_batch;

/* The out-of-bag results of a pilot fit, which last until the next one. */
typedef struct rt_pilot_result {
    const float *raw; /* row_count x output_count */
    /* By row: the sample weight times the inverse-variance weight. nullptr if all are equal. */
    const float *weights;
} rt_pilot_result;

/* Boosts another objective on the same rows, for an objective that depends on a first estimate. */
typedef struct rt_pilot {
    rtree_status (*fit)(void *context, const rt_objective *objective, rt_pilot_result *result,
                        rtree_error *err);
    void *context;
} rt_pilot;

/* What an objective is created from. For a score with nuisance models, each role holds the
 * residuals from its nuisance estimate. */
typedef struct rt_objective_data {
    const rt_score *score; /* nullptr for an auxiliary fit of a mean or an effect */
    const rt_sample *sample;
    rt_role outcome;
    rt_role treatment, instrument; /* without values if the score has none */
    rt_role contrast;              /* optional: z of objective_effect.c */
    rt_pilot pilot;                /* only with `score` */
} rt_objective_data;

/* A score supplies this as rt_score_type.objective. compute_gradients and compute_losses ignore the
 * sample weights, which the trainer applies. They see only rows of positive weight, and several
 * threads call them at once. */
typedef struct rt_objective_type {
    /* Optional. Returns why `score` cannot be boosted, or nullptr if it can. */
    const char *(*find_restriction)(const rt_score *score);
    /* Fills `objective`, with its arrays in `arena`. */
    rtree_status (*create)(const rt_objective_data *data, rt_arena *arena, rt_objective *objective,
                           rtree_error *err);
    /* Optional. Adds to score->constants, in `arena`, what the inverse link needs from the
     * out-of-bag raw values of the fit. */
    rtree_status (*record_fit)(const rt_objective *objective, const float *oob_raw, rt_score *score,
                               rt_arena *arena, rtree_error *err);
    /* Optional; the default is the identity. Maps link_count link values to score->output_count
     * estimates. It also runs on loaded models, which have the score but no objective. */
    void (*apply_inverse_link)(const rt_score *score, const double *links, int64_t link_count,
                               double *estimates);
    /* Returns the output_count of the objective of `score`, if it can differ from the score's. */
    int64_t (*count_links)(const rt_score *score);
    /* Sets gradients[i * output_count + k] to the derivative of the loss of rows[i] with respect to
     * its raw value k, and `hessians` likewise. All are finite. A Hessian is >= 0, and may be any
     * diagonal bound or expectation for which a full Newton step on a region does not overshoot. */
    void (*compute_gradients)(const rt_objective *objective, rt_objective_batch batch,
                              float *gradients, float *hessians);
    /* Sets losses[i] to the loss of rows[i], up to a constant of that row. */
    void (*compute_losses)(const rt_objective *objective, rt_objective_batch batch, double *losses);
    /* Optional. Replaces create, compute_gradients and compute_losses: see score/composite.h. */
    const struct rt_composite_type *composite;
} rt_objective_type;

struct rt_objective {
    const rt_objective_type *type;
    const void *state;
    int64_t output_count;
    const double *base_scores, *scales; /* by output */
    const double *bounds;               /* nullptr, or the minimum and maximum of each link value */
    /* The largest change of a raw value in one Newton step, or 0 for no limit. A loss whose Hessian
     * can approach 0 needs one. */
    double max_step;
    /* A lower bound on E[gradient^2] / E[hessian]. It is 1 for a negative log likelihood, and 0 if
     * the noise level is unknown. */
    double min_dispersion;
    /* The Hessians do not depend on the raw values, and the loss is quadratic in them. */
    bool is_quadratic;
    /* gradient^2 / hessian is a squared residual whose variance may depend on the features, and
     * inverse-variance weights leave the estimand unchanged. */
    bool allows_variance_weights;
    /* The estimand is a treatment effect, which often does not vary at all. */
    bool is_effect;
    /* The outcome is a class label. */
    bool is_classification;
    /* The initial model may have pairwise terms, as that of an effect always may. The noise hides
     * an interaction from the trees, whose intervals then miss it. */
    bool allows_interactions;
    /* nullptr, or why these data cannot be boosted. */
    const char *restriction;
};

/* The squared error of a mean, and the R-loss of effects. */
extern const rt_objective_type rt_quadratic_objective, rt_effect_objective;
/* The objectives of the other scores, which objective_*.c describe. */
extern const rt_objective_type rt_softmax_objective, rt_bernoulli_objective, rt_poisson_objective;
extern const rt_objective_type rt_exponential_objective, rt_gamma_objective, rt_gaussian_objective;
extern const rt_objective_type rt_expectile_objective, rt_custom_objective;

/* Implements apply_inverse_link for the log link. */
void rt_apply_exponential_link(const rt_score *score, const double *links, int64_t link_count,
                               double *estimates);

/* Returns the weighted mean of values[row * stride] over the rows of positive weight. */
double rt_compute_sample_mean(const rt_sample *sample, const double *values, int64_t stride);

/* Writes (input - center) / deviation, with weighted mean 0 and variance 1, and returns the
 * deviation. A constant input becomes 0, with a deviation of 0. Rows of weight 0 are not read. */
double rt_standardize_values(const rt_sample *sample, const double *input, int64_t stride,
                             double *output, double *center);

/* Returns the number of link values of a boosted model of `score`, which has an objective. */
static inline int64_t rt_count_links(const rt_score *score)
{
    const rt_objective_type *type = score->type->objective;
    return type->count_links ? type->count_links(score) : score->output_count;
}

#endif
