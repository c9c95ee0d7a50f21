#include "estimators/kernel/basis.h"

rtree_status rt_basis_create(const rt_points *points, int64_t degree, rt_polynomial_basis *basis,
                             rtree_error *err)
{
    *basis = (rt_polynomial_basis){.term_count = 1};
    for (int64_t parent = 0; parent < basis->term_count && basis->degree[parent] < degree; parent++)
        for (int64_t j = basis->feature[parent]; j < points->feature_count; j++) {
            if (points->feature_info[j].level_count > 0 || !(rt_points_get_range(points, j) > 0))
                continue;
            if (basis->term_count == RT_MAX_TERMS)
                return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                                    "degree=%" PRId64 " with %" PRId64
                                    " features exceeds the limit of %d polynomial coefficients",
                                    degree, points->feature_count, RT_MAX_TERMS);
            basis->parent[basis->term_count] = (uint8_t)parent;
            basis->feature[basis->term_count] = (uint8_t)j;
            basis->degree[basis->term_count++] = (uint8_t)(basis->degree[parent] + 1);
        }
    return RTREE_OK;
}

void rt_basis_evaluate(const rt_polynomial_basis *basis, const double *offsets, double *values)
{
    values[0] = 1;
    for (int64_t t = 1; t < basis->term_count; t++)
        values[t] = values[basis->parent[t]] * offsets[basis->feature[t]];
}

void rt_basis_differentiate(const rt_polynomial_basis *basis, const double *offsets,
                            int64_t feature, int64_t order, const double *lower, double *higher)
{
    higher[0] = 0;
    for (int64_t t = 1; t < basis->term_count; t++) {
        higher[t] = higher[basis->parent[t]] * offsets[basis->feature[t]];
        if (basis->feature[t] == feature)
            higher[t] += (double)order * lower[basis->parent[t]];
    }
}

int64_t rt_basis_find_power(const rt_polynomial_basis *basis, int64_t feature, int64_t power)
{
    int64_t term = 0;
    for (int64_t t = 1; t < basis->term_count && basis->degree[term] < power; t++)
        if (basis->parent[t] == term && basis->feature[t] == feature)
            term = t;
    return basis->degree[term] == power ? term : 0;
}
