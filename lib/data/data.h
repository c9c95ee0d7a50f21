/* The data handle. */
#ifndef RT_DATA_DATA_H
#define RT_DATA_DATA_H

#include "data/matrix.h"
#include "data/schema.h"

typedef enum rt_role_id : int32_t {
    RT_ROLE_OUTCOME,
    RT_ROLE_TREATMENT,
    RT_ROLE_INSTRUMENT,
    RT_ROLE_WEIGHT,
    RT_ROLE_CLUSTER,
    RT_ROLE_EXPOSURE,
    RT_ROLE_EVENT,
    /* The roles above identify the training data; those below do not. */
    RT_ROLE_OUTCOME_FIT,
    RT_ROLE_TREATMENT_FIT,
    RT_ROLE_INSTRUMENT_FIT,
    RT_ROLE_PSEUDO_OUTCOME,
    RT_ROLE_EFFECT_FIT,
    RT_ROLE_COMPLIANCE_FIT,
    RT_ROLE_DEBIASING_WEIGHT,
    RT_ROLE_SUBSET,
    RT_ROLE_COUNT
} rt_role_id;

/* Finite, packed row-major values; nullptr, with no columns, for a role that is not set. */
typedef struct rt_role {
    const double *values;
    int64_t column_count;
} rt_role;

/* The rows that are copies of earlier rows. */
typedef struct rt_duplicates {
    bool is_resolved;
    int64_t copy_count;
    const int32_t
        *original_rows; /* by row: the row that it copies, or itself; nullptr without copies */
} rt_duplicates;

static constexpr rt_duplicates RT_NO_DUPLICATES = {.is_resolved = true};

/* A struct copy with other roles is a view, for an inner fit, and must not be freed. */
struct rtree_data {
    rtree_matrix x;
    rtree_schema schema;
    rt_role roles[RT_ROLE_COUNT];
    /* Only in a view. `fitted_score` is the score of a model of these rows, whose data-dependent
     * defaults a new score must repeat. `residual_scale` is a pilot fit's; see rt_score. */
    const struct rt_score *fitted_score;
    double residual_scale;
    /* Only in a view, and optional: the outcome forest's estimates, before the adjustment that made
     * them the role outcome_fit. */
    const double *unadjusted_outcome_fit;
    /* Resolved only in a view, so that an inner fit has the sampling units of the outer fit. */
    rt_duplicates duplicates;
    rt_arena arena, role_arenas[RT_ROLE_COUNT];
};

const char *rt_role_get_name(rt_role_id role);
[[nodiscard]] rtree_status rt_role_find(const char *name, rt_role_id *role, rtree_error *err);
/* Fails unless the role is set. `required_by` names the caller for the message, such as "the causal
 * score". */
[[nodiscard]] rtree_status rt_data_require(const rtree_data *data, rt_role_id role,
                                           const char *required_by, rtree_error *err);
/* Refuses infinite features, and values of categorical features that are not level codes. */
[[nodiscard]] rtree_status rt_data_check_features(const rtree_data *data, rtree_error *err);
/* Completes the schema of `view` from `source`, the schema of a model with as many features. Fails
 * if a feature differs in its name, kind or levels. The result borrows the text of `source`. */
[[nodiscard]] rtree_status rt_data_inherit_schema(rtree_data *view, const rtree_schema *source,
                                                  rt_arena *arena, rtree_error *err);
/* A hash of the features and the identifying roles, the same for any layout and platform. For a
 * forest with paired sampling, which format 1 lacks, the zeros of a wide x add no term and no time.
 */
uint64_t rt_data_compute_fingerprint(const rtree_data *data, bool is_paired);

static inline double rt_get_weight(const double *weight, int64_t row)
{
    return weight ? weight[row] : 1;
}

#endif
