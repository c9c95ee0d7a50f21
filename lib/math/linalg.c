#include "math/linalg.h"

#include <math.h>
#include <string.h>

double rt_dot_long(const double *a, const double *b, int64_t count)
{
    typedef double pair __attribute__((vector_size(16)));
    pair sums[4] = {{0}};
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int64_t j = 0; j < 4; j++) {
            pair left, right;
            memcpy(&left, a + i + 2 * j, sizeof left);
            memcpy(&right, b + i + 2 * j, sizeof right);
            sums[j] += left * right;
        }
    pair sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return (sum[0] + sum[1]) + rt_dot(a + i, b + i, count - i);
}

int64_t rt_cholesky(double *a, int64_t n, double tolerance)
{
    int64_t rank = 0;
    for (int64_t i = 0; i < n; i++) {
        double *row = a + i * n;
        for (int64_t j = 0; j < i; j++) {
            double pivot = a[j * n + j];
            row[j] = pivot > 0 ? (row[j] - rt_dot(row, a + j * n, j)) / pivot : 0;
        }
        double remainder = row[i] - rt_dot(row, row, i);
        bool independent = remainder > 0 && remainder > tolerance * row[i];
        row[i] = independent ? sqrt(remainder) : 0;
        rank += independent;
    }
    return rank;
}

/* Solves L' x = b for the first `count` rows of L. */
static void back_substitute(const double *factor, int64_t n, int64_t count, double *b)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        const double *row = factor + i * n;
        b[i] = row[i] > 0 ? b[i] / row[i] : 0;
        rt_add_scaled(b, -b[i], row, i);
    }
}

void rt_cholesky_solve(const double *factor, int64_t n, double *b)
{
    for (int64_t i = 0; i < n; i++) {
        const double *row = factor + i * n;
        b[i] = row[i] > 0 ? (b[i] - rt_dot(row, b, i)) / row[i] : 0;
    }
    back_substitute(factor, n, n, b);
}

static void set_identity(double *a, int64_t n)
{
    memset(a, 0, (size_t)(n * n) * sizeof *a);
    for (int64_t i = 0; i < n; i++)
        a[i * n + i] = 1;
}

void rt_cholesky_invert(const double *factor, int64_t n, double *inverse)
{
    set_identity(inverse, n);
    for (int64_t i = 0; i < n; i++)
        rt_cholesky_solve(factor, n, inverse + i * n);
}

static void swap_rows(double *a, int64_t n, int64_t first, int64_t second)
{
    for (int64_t j = 0; j < n; j++) {
        double value = a[first * n + j];
        a[first * n + j] = a[second * n + j];
        a[second * n + j] = value;
    }
}

/* The row from `column` on whose entry is largest relative to the rest of its row, among those that
 * have not cancelled; -1 if there is none. */
static int64_t find_pivot(const double *a, const double *magnitude, int64_t n, int64_t column,
                          double tolerance)
{
    int64_t pivot = -1;
    double best_ratio = 0;
    for (int64_t i = column; i < n; i++) {
        double entry = fabs(a[i * n + column]), total = 0;
        for (int64_t j = column; j < n; j++)
            total += fabs(a[i * n + j]);
        if (entry > tolerance * magnitude[i * n + column] && entry > best_ratio * total) {
            pivot = i;
            best_ratio = entry / total;
        }
    }
    return pivot;
}

bool rt_invert(double *a, int64_t n, double tolerance, double *inverse, double *work)
{
    double *magnitude = work; /* by entry: the sum of the absolute values of its terms */
    for (int64_t i = 0; i < n * n; i++)
        magnitude[i] = fabs(a[i]);
    set_identity(inverse, n);
    for (int64_t column = 0; column < n; column++) {
        int64_t pivot = find_pivot(a, magnitude, n, column, tolerance);
        if (pivot < 0)
            return false;
        swap_rows(a, n, column, pivot);
        swap_rows(magnitude, n, column, pivot);
        swap_rows(inverse, n, column, pivot);
        for (int64_t i = 0; i < n; i++) {
            if (i == column)
                continue;
            double factor = a[i * n + column] / a[column * n + column];
            rt_add_scaled(a + i * n, -factor, a + column * n, n);
            rt_add_scaled(magnitude + i * n, fabs(factor), magnitude + column * n, n);
            rt_add_scaled(inverse + i * n, -factor, inverse + column * n, n);
            a[i * n + column] = 0;
        }
    }
    for (int64_t i = 0; i < n * n; i++)
        inverse[i] /= a[i / n * (n + 1)];
    return true;
}
