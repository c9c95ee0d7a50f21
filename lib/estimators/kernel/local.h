/* One local estimate: a score, or least squares, solved under the weights of a window. */
#ifndef RT_ESTIMATORS_KERNEL_LOCAL_H
#define RT_ESTIMATORS_KERNEL_LOCAL_H

#include "base/sort.h"
#include "estimators/kernel/basis.h"
#include "estimators/kernel/window.h"
#include "score/score.h"

static constexpr int RT_DEFAULT_NEIGHBOURS = -1;

/* An estimator, apart from its bandwidths. Threads may share it. */
typedef struct rt_smoother {
    const rt_points *points;
    const rt_kernel_shape *shape;
    const rt_score *score; /* nullptr for the means of the points' own outcomes */
    int64_t degree, min_neighbours;
    bool balance, closed_form;
    bool computes_std_errors, computes_intervals;
    bool uses_t_correction;      /* scales standard errors by a t to normal quantile ratio */
    bool uses_coarse_truncation; /* uses RT_TRUNCATION_COARSE */
    /* Filled by rt_smoother_finalise. */
    int64_t output_count;
    rt_polynomial_basis basis;
} rt_smoother;

/* Creates the basis, and replaces RT_DEFAULT_NEIGHBOURS by a count that depends on its size. */
[[nodiscard]] rtree_status rt_smoother_finalise(rt_smoother *smoother, rtree_error *err);

/* The rows of a window that have a positive weight. The arrays are reallocated as needed. */
typedef struct rt_window_rows {
    rt_arena arena;
    int64_t row_count, capacity;
    double weight_sum; /* the normalising constant of `alpha` */
    int32_t *position, *row;
    double *alpha;
    double *design;    /* row_count x term_count */
    double *influence; /* row_count x output_count */
    double *scratch;
    rt_sort_item *sort_items;
} rt_window_rows;

/* One thread's workspace, and the results of its latest estimate. */
typedef struct rt_local_workspace {
    const rt_smoother *smoother;
    rt_kernel_window window;
    rt_window_rows row_list;
    double *sums, *totals;
    double *factor;           /* Cholesky factor of the Gram matrix of the terms */
    double weight_sum;        /* the sum of kernel times weight */
    int64_t term_count, rank; /* the number of leading terms in use, and their rank */
    double *offsets;          /* of the query point from the anchor, by feature */
    double *query_terms;      /* the terms at the query point */
    double *leverage;         /* the least-squares weight of row i is alpha_i leverage'terms_i */
    double *term_scratch;     /* 3 x term_count */
    double *theta;            /* term_count x output_count: the estimates, then the coefficients */
    double *std_errors;
    double effective_sample_size; /* 1 / `leverage` of rt_local_set_std_error */
    double effective_unit_count;  /* 1 / `concentration` of rt_local_set_std_error */
    rtree_reason reason;
} rt_local_workspace;

/* Allocates `worker_count` workspaces in `arena`; nullptr on failure. Release them with
 * rt_local_workspaces_release. */
rt_local_workspace *rt_local_workspaces_create(const rt_smoother *smoother, int worker_count,
                                               rt_arena *arena);
void rt_local_workspaces_release(rt_local_workspace *workspaces, int worker_count);
/* Returns the approximate time of one local fit, for rt_choose_worker_count. */
double rt_estimate_local_fit_nanoseconds(const rt_smoother *smoother);

/* Fits at `point`, ignoring the sampling unit at `excluded_position`. Fails only when out of
 * memory; local->reason explains an undefined estimate. */
[[nodiscard]] rtree_status rt_local_fit(rt_local_workspace *local, const double *point,
                                        const double *bandwidth, int64_t excluded_position);
/* If the window of the latest fit has too few effective units for standard errors, derives them
 * from a fit with wider bandwidths, which becomes the latest. `estimates` is a copy of
 * local->theta. */
[[nodiscard]] rtree_status rt_local_widen_for_std_errors(rt_local_workspace *local,
                                                         const double *point,
                                                         const double *estimates);
/* If the latest fit, with `bandwidth`, is far from its rows, sets RTREE_REASON_EXTRAPOLATION and
 * makes its standard errors NaN. */
void rt_local_flag_extrapolation(rt_local_workspace *local, const double *bandwidth);
/* Returns a derivative of the latest fit along `feature`, measured in multiples of `unit`. NaN if
 * the rows do not determine it. */
double rt_local_compute_derivative(const rt_local_workspace *local, int64_t output, int64_t feature,
                                   int64_t order, double unit);
/* Sums over the spans of the window and sets `weight_sum`. If that is positive, also factors the
 * Gram matrix. */
void rt_local_accumulate_sums(rt_local_workspace *local, int64_t outcome);
/* Fills `row_list`, sorted by outcome if the score requires it. The spans of the window must have
 * been collected without summaries. */
[[nodiscard]] rtree_status rt_local_list_rows(rt_local_workspace *local);

/* Satterthwaite's degrees of freedom for bell-shaped weights. */
static inline double rt_compute_local_degrees_of_freedom(double effective_sample_size)
{
    return fmax(0.7 * effective_sample_size, 2);
}

/* Shared by local.c, row_list.c, balance.c and std_errors.c. */

/* Whether rt_local_fit needs the row list in addition to the sums. */
bool rt_smoother_needs_row_list(const rt_smoother *smoother);
/* Evaluates the terms at the row at `position`, or at the query point for RT_NO_POSITION. */
void rt_local_evaluate_terms(rt_local_workspace *local, int64_t position, double *terms);
/* Solves the estimating equation on `row_list`. Call rt_local_accumulate_sums first. */
void rt_local_solve_row_list(rt_local_workspace *local);
/* Reweights row_list.alpha for kernel_balance=1. */
void rt_local_balance_weights(rt_local_workspace *local);
/* Computes the standard errors from row_list.influence. */
void rt_local_compute_std_errors(rt_local_workspace *local);
/* Sets the standard error of `output` from `variance`, a sum of squares over sampling units.
 * `concentration` is the sum of the units' squared alphas, and `leverage` the sum of their squared
 * weights in the estimate. */
void rt_local_set_std_error(rt_local_workspace *local, int64_t output, double variance,
                            double concentration, double leverage);

#endif
