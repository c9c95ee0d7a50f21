#include "policy/allocation.h"

#include "base/sort.h"
#include "policy/rewards.h"

/* An arm of one row. */
typedef struct arm_point {
    double cost, effect;
    double slope; /* effect per unit of cost, from the previous point of the hull */
    uint8_t arm;
} arm_point;

/* Writes the arms of `row` besides the control, by ascending cost and then descending effect. */
[[nodiscard]] static rtree_status sort_arms(const rtree_matrix *effects, int64_t first_column,
                                            const rtree_matrix *costs, int32_t row,
                                            arm_point *points, rtree_error *err)
{
    for (int64_t k = 0; k < costs->cols; k++) {
        arm_point point = {rt_matrix_get(costs, row, k),
                           rt_matrix_get(effects, row, first_column + k), 0, (uint8_t)(k + 1)};
        if (!isfinite(point.effect))
            return rt_set_error(err, RTREE_INVALID_DATA, "effects in row %d is not finite", row);
        if (point.cost < 0)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "costs in row %d is negative, but a budget requires costs >= 0",
                                row);
        int64_t slot = k;
        for (; slot > 0 &&
               (points[slot - 1].cost > point.cost ||
                (points[slot - 1].cost == point.cost && points[slot - 1].effect < point.effect));
             slot--)
            points[slot] = points[slot - 1];
        points[slot] = point;
    }
    return RTREE_OK;
}

/* Writes the increasing part of the upper convex hull of the control and the sorted `points`, and
 * returns its size. hull[0] is the control, and the later slopes decrease strictly. */
static int64_t find_hull(const arm_point *points, int64_t point_count, arm_point *hull)
{
    int64_t last = 0;
    hull[0] = (arm_point){};
    for (int64_t k = 0; k < point_count; k++) {
        arm_point point = points[k];
        if (point.effect <= hull[last].effect)
            continue;
        for (;; last--) {
            point.slope = point.cost > hull[last].cost
                              ? (point.effect - hull[last].effect) / (point.cost - hull[last].cost)
                              : INFINITY;
            if (last == 0 || point.slope < hull[last].slope)
                break;
        }
        hull[++last] = point;
    }
    return last + 1;
}

[[nodiscard]] static rtree_status create_path(rt_summary *summary, const rtree_matrix *effects,
                                              int64_t first_column, const rtree_matrix *costs,
                                              rt_arena *scratch, rt_allocation_path *path)
{
    const rt_row_set *rows = &summary->rows;
    int64_t capacity = rows->row_count * costs->cols, count = 0;
    if (capacity > INT32_MAX)
        return rt_set_error(summary->err, RTREE_LIMIT_EXCEEDED,
                            "a budget supports at most %d rows times arms, got %" PRId64, INT32_MAX,
                            capacity);
    rt_upgrade *upgrades = RT_NEW(scratch, rt_upgrade, capacity);
    rt_sort_item *items = RT_NEW(scratch, rt_sort_item, 2 * capacity);
    if (!upgrades || !items)
        return rt_set_out_of_memory(summary->err);
    arm_point points[RT_MAX_ARMS] = {}, hull[RT_MAX_ARMS];
    for (int32_t i = 0; i < rows->row_count; i++) {
        RT_TRY(sort_arms(effects, first_column, costs, rows->row_indices[i], points, summary->err));
        for (int64_t k = 1, size = find_hull(points, costs->cols, hull); k < size; k++, count++) {
            upgrades[count] =
                (rt_upgrade){rt_row_set_get_weight(rows, i) * (hull[k].cost - hull[k - 1].cost), i,
                             hull[k - 1].arm, hull[k].arm, false};
            items[count] = (rt_sort_item){rt_get_sort_key(-hull[k].slope), (int32_t)count};
        }
    }
    rt_sort_items(items, items + count, count);
    *path = (rt_allocation_path){RT_NEW(&summary->arena, rt_upgrade, count), count};
    if (!path->upgrades)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < count; i++) {
        path->upgrades[i] = upgrades[items[i].index];
        path->upgrades[i].ends_tie_group = i + 1 == count || items[i + 1].key != items[i].key;
    }
    return RTREE_OK;
}

rtree_status rt_allocation_path_create(rt_summary *summary, const rtree_matrix *effects,
                                       int64_t first_column, const rtree_matrix *costs,
                                       rt_allocation_path *path)
{
    if (costs->cols >= RT_MAX_ARMS)
        return rt_set_error(summary->err, RTREE_LIMIT_EXCEEDED,
                            "a budget supports at most %d arms, got %" PRId64, RT_MAX_ARMS,
                            costs->cols + 1);
    rt_arena scratch = {};
    rtree_status status = create_path(summary, effects, first_column, costs, &scratch, path);
    rt_arena_free(&scratch);
    return status;
}

rtree_status rt_check_budget(double budget, rtree_error *err)
{
    return isfinite(budget) && budget >= 0
               ? RTREE_OK
               : rt_set_error(err, RTREE_INVALID_ARGUMENT, "a budget must be finite and >= 0");
}

/* Moves each row's probabilities along `path` until its cost reaches total_budget. */
static void apply_upgrades(const rt_allocation_path *path, const rt_row_set *rows,
                           double total_budget, int64_t arm_count, double *probabilities)
{
    double spent = 0;
    for (int64_t begin = 0, end = 0; begin < path->upgrade_count && spent <= total_budget;
         begin = end) {
        double cost = 0;
        do
            cost += path->upgrades[end].cost;
        while (!path->upgrades[end++].ends_tie_group);
        double fraction = spent + cost > total_budget ? (total_budget - spent) / cost : 1;
        for (int64_t i = begin; i < end; i++) {
            const rt_upgrade *upgrade = &path->upgrades[i];
            double *values = probabilities + rows->row_indices[upgrade->index] * arm_count;
            values[upgrade->from_arm] = 1 - fraction;
            values[upgrade->to_arm] = fraction;
        }
        spent += cost;
    }
}

[[nodiscard]] static rtree_status compute_allocation(rt_summary *summary,
                                                     const rtree_matrix *effects,
                                                     const rtree_matrix *costs, double budget,
                                                     double *probabilities, int64_t capacity)
{
    rtree_error *err = summary->err;
    RT_REQUIRE(costs);
    RT_REQUIRE(probabilities);
    RT_TRY(rt_check_budget(budget, err));
    RT_TRY(rt_summary_check_matrix(summary, effects, "effects", RT_MAX_ARMS - 1));
    int64_t arm_count = effects->cols + 1;
    RT_TRY(rt_check_capacity(effects->rows, arm_count, capacity, err));
    rtree_matrix cost_view;
    rt_allocation_path path;
    RT_TRY(rt_view_costs(summary, costs, arm_count, &cost_view));
    RT_TRY(rt_allocation_path_create(summary, effects, 0, &cost_view, &path));
    for (int64_t i = 0; i < effects->rows * arm_count; i++)
        probabilities[i] = i % arm_count == 0;
    apply_upgrades(&path, &summary->rows, budget * rt_row_set_sum_weights(&summary->rows),
                   arm_count, probabilities);
    return RTREE_OK;
}

rtree_status rtree_forest_compute_allocation(const rtree_forest *forest, const rtree_data *data,
                                             const rtree_matrix *effects, const rtree_matrix *costs,
                                             double budget, const rtree_options *options,
                                             double *probabilities, int64_t capacity,
                                             rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_summary summary;
    rtree_status status = rt_summary_open(&summary, forest, data, RT_ANY_DATA, options, err);
    if (status == RTREE_OK)
        status = compute_allocation(&summary, effects, costs, budget, probabilities, capacity);
    return rt_summary_close(&summary, status, nullptr, nullptr);
}
