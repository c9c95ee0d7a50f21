#include "support/least_squares.h"

#include <math.h>
#include <string.h>

/* Rotates a row whose entries before `first` are 0 into the factor. */
static void rotate_into_factor(double *factor, int64_t n, int64_t first, double *row)
{
    for (int64_t j = first; j < n; j++) {
        if (row[j] == 0)
            continue;
        double length = hypot(factor[j * n + j], row[j]);
        double cosine = factor[j * n + j] / length, sine = row[j] / length;
        factor[j * n + j] = length;
        for (int64_t i = j + 1; i < n; i++) {
            double entry = factor[i * n + j];
            factor[i * n + j] = cosine * entry + sine * row[i];
            row[i] = cosine * row[i] - sine * entry;
        }
    }
}

void rt_qr_add_row(double *factor, int64_t n, double *row)
{
    rotate_into_factor(factor, n, 0, row);
}

int64_t rt_qr_solve(double *factor, int64_t n, double tolerance, double *coefficients)
{
    int64_t rank = n - 1;
    for (int64_t j = 0; j < n - 1; j++) {
        double *row = factor + j * n, length = 0;
        for (int64_t k = 0; k <= j; k++)
            length = hypot(length, row[k]);
        if (row[j] > sqrt(tolerance) * length)
            continue;
        /* Returns the component along the dropped column to the later columns. */
        for (int64_t i = j; i < n; i++) {
            coefficients[i] = factor[i * n + j];
            factor[i * n + j] = 0;
        }
        rotate_into_factor(factor, n, j + 1, coefficients);
        rank--;
    }
    memcpy(coefficients, factor + (n - 1) * n, (size_t)(n - 1) * sizeof *coefficients);
    for (int64_t i = n - 2; i >= 0; i--) {
        const double *row = factor + i * n;
        coefficients[i] = row[i] > 0 ? coefficients[i] / row[i] : 0;
        for (int64_t j = 0; j < i; j++)
            coefficients[j] -= coefficients[i] * row[j];
    }
    return rank;
}
