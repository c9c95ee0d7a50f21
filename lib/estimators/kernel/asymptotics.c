/* The conditions of Shiraishi, Nakamura and Suzuki (2023), lemmas 1 and 2. */
#include <math.h>

#include "base/table.h"
#include "math/elementary.h"

rtree_status rtree_risk_forest_asymptotics(int64_t rows, double beta, double omega, double pi,
                                           rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    static const char *const names[] = {"beta_min", "subsample", "bandwidth",
                                        "lemma_1",  "lemma_2",   "theorem"};
    if (rows < 1)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "rows is %" PRId64 ", but must be positive", rows);
    if (!(beta > 0 && beta <= 1 && omega > 0 && omega <= 0.5 && pi > 0 && pi <= 1))
        return rt_set_error(
            err, RTREE_INVALID_ARGUMENT,
            "beta and pi must be in (0, 1], and omega in (0, 0.5], got beta=%g, pi=%g, omega=%g",
            beta, pi, omega);
    RT_TRY(rt_table_create(1, sizeof names / sizeof *names, names, out, err));
    double *row = (*out)->values, subsample = rt_pow((double)rows, beta);
    double beta_min = 1 - 1 / (1 + rt_log(omega) / rt_log1p(-omega) / pi);
    bool satisfies_lemma_1 = beta > beta_min && beta < 1,
         satisfies_lemma_2 = beta > 1.0 / 3 && beta < 0.6;
    row[0] = beta_min;
    row[1] = subsample;
    row[2] = sqrt(2 * subsample / (double)rows) / (beta * beta);
    row[3] = satisfies_lemma_1;
    row[4] = satisfies_lemma_2;
    row[5] = satisfies_lemma_1 && satisfies_lemma_2;
    return RTREE_OK;
}
