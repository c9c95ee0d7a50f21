/* The weighted moments of the outcomes in one cell. */
#ifndef RT_RISK_CELL_H
#define RT_RISK_CELL_H

#include <math.h>

/* A zero-initialized value is an empty cell. */
typedef struct rt_cell {
    double weight, mean;
    double squares; /* the weighted sum of squares about the mean: the RSS */
    /* The sum of w_i w_j over ordered pairs of distinct rows, weight^2 - sum w^2. It is accumulated
     * separately because that difference cancels when one row has nearly all of the weight. */
    double pairs;
} rt_cell;

/* Returns the union of two cells (Chan, Golub and LeVeque 1979). */
static inline rt_cell rt_cell_merge(rt_cell a, rt_cell b)
{
    if (a.weight == 0 || b.weight == 0)
        return a.weight == 0 ? b : a;
    double weight = a.weight + b.weight, difference = b.mean - a.mean, fraction = b.weight / weight;
    return (rt_cell){weight, a.mean + difference * fraction,
                     a.squares + b.squares + difference * difference * a.weight * fraction,
                     a.pairs + b.pairs + 2 * a.weight * b.weight};
}

static inline void rt_cell_add(rt_cell *cell, double value, double weight)
{
    *cell = rt_cell_merge(*cell, (rt_cell){weight, value, 0, 0});
}

/* Returns 1 - 1 / (Kish's effective count): the expectation of RSS / weight, relative to the
 * variance. */
static inline double rt_cell_get_bessel_factor(rt_cell cell)
{
    return cell.weight > 0 ? cell.pairs / cell.weight / cell.weight : 0;
}

/* Returns the unbiased variance s^2, or NaN with fewer than two rows. */
static inline double rt_cell_get_variance(rt_cell cell)
{
    return cell.pairs > 0 ? cell.squares / cell.weight / rt_cell_get_bessel_factor(cell) : NAN;
}

/* Returns (count + 1) / (count - 1), by which SISE multiplies an RSS (Mohlin 2018, definition 1),
 * or infinity with fewer than two rows. */
static inline double rt_get_sise_factor(double bessel_factor)
{
    return bessel_factor > 0 ? 2 / bessel_factor - 1 : INFINITY;
}

#endif
