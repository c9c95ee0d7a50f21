/* The usual search for a policy tree of depth 2, for two arms and features without ties. For each
 * of the p n first splits, it scans each feature's sorted rows once, so it takes p^2 n^2 steps. */
#include <stdint.h>

static inline double select_max(double a, double b)
{
    return a > b ? a : b;
}

/* Updates best[side] with the splits of each side on the feature whose sorted rows are `order`.
 * side_gains[row] has the row's gain on its own side, and 0 on the other. */
static void scan_feature(const double (*side_gains)[2], const int64_t *order, int64_t row_count,
                         const double totals[2], double best[restrict 2])
{
    double prefix[2] = {0, 0};
    for (int64_t i = 0; i < row_count; i++)
        for (int side = 0; side < 2; side++) {
            prefix[side] += side_gains[order[i]][side];
            best[side] = select_max(best[side], select_max(prefix[side], 0) +
                                                    select_max(totals[side] - prefix[side], 0));
        }
}

/* Returns the largest total gain. `orders` is features x rows, and side_gains is a workspace. */
double search_depth_2(const double *gains, const int64_t *orders, int64_t row_count,
                      int64_t feature_count, double (*side_gains)[2]);

double search_depth_2(const double *gains, const int64_t *orders, int64_t row_count,
                      int64_t feature_count, double (*side_gains)[2])
{
    double best_total = 0;
    for (int64_t first = 0; first < feature_count; first++) {
        double totals[2] = {0, 0};
        for (int64_t row = 0; row < row_count; row++) {
            side_gains[row][0] = 0;
            totals[1] += side_gains[row][1] = gains[row];
        }
        for (int64_t i = 0; i < row_count; i++) {
            int64_t row = orders[first * row_count + i];
            totals[0] += side_gains[row][0] = gains[row];
            totals[1] -= gains[row];
            side_gains[row][1] = 0;
            double best[2] = {0, 0};
            for (int64_t second = 0; second < feature_count; second++)
                scan_feature(side_gains, orders + second * row_count, row_count, totals, best);
            best_total = select_max(best_total, best[0] + best[1]);
        }
    }
    return best_total;
}
