/* The local polynomial of a score with one parameter and a convex loss, by damped Newton steps. */
#ifndef RT_SCORE_SINGLE_INDEX_H
#define RT_SCORE_SINGLE_INDEX_H

#include "score/score.h"

/* The inputs and outputs of a loss evaluation, by neighbour. */
typedef struct rt_single_index_rows {
    int64_t row_count;
    const double *y, *exposure; /* `exposure` is column 1 of the values, or nullptr */
    const double *index;        /* the polynomial's value */
    double *psi, *hessian;      /* negative first derivative and second derivative of the loss */
} rt_single_index_rows;

typedef struct rt_single_index_loss {
    void (*evaluate)(const struct rt_single_index_loss *loss, rt_single_index_rows rows);
    double level, threshold; /* for `evaluate` */
} rt_single_index_loss;

/* Solves one output; `theta` and `influence` point at its first elements. On entry, theta[0] is the
 * local constant. If there is no finite solution, as with perfect separation, theta[0] is unchanged
 * and the slopes are 0. The ridge penalty is multiplied by the mean Hessian, so it shrinks as it
 * does for the mean score. */
void rt_single_index_solve(const rt_score *score, const rt_neighbours *neighbours,
                           const rt_single_index_loss *loss, double *theta, double *influence,
                           double *scratch);
int64_t rt_single_index_get_scratch_size(const rt_score *score, int64_t row_count,
                                         int64_t term_count);

#endif
