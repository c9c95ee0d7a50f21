/* The cost-aware Qini curve: the mean gain of an allocation at each budget. */
#include "base/sort.h"
#include "effects/priorities.h"
#include "policy/allocation.h"
#include "policy/rewards.h"
#include "summary/half_samples.h"

static constexpr int MAX_RULES = 2;
static constexpr int DEFAULT_BUDGET_COUNT = 21;

/* An upgrade with its doubly robust gain. Both values include the row's weight. */
typedef struct scored_upgrade {
    double cost, gain;
    int32_t unit; /* sampling unit, numbered from 0 within the summary's rows */
    bool ends_tie_group;
} scored_upgrade;

typedef struct scored_path {
    scored_upgrade *upgrades;
    int64_t upgrade_count;
} scored_path;

typedef struct curve_context {
    int64_t unit_count, rule_count, budget_count, replicate_count;
    uint64_t seed;
    scored_path paths[MAX_RULES];
    double *unit_weights;
    int32_t *unit_of_index; /* by index into the summary's rows */
    double *budgets;
    const int32_t *budget_order; /* indices that sort `budgets` in ascending order */
    uint8_t *is_selected;        /* workers x sampling units */
    double *gains; /* (replicates + 1) x rules x budgets; the last is the full sample */
} curve_context;

/* Writes the mean gain at each budget, for the selected units, whose weights sum to total_weight.
 */
static void evaluate_path(const curve_context *curve, scored_path path, const uint8_t *is_selected,
                          double total_weight, double *gains)
{
    double spent = 0, gain = 0, group_cost = 0, group_gain = 0;
    const scored_upgrade *next = path.upgrades, *end = next + path.upgrade_count;
    for (int64_t i = 0; i < curve->budget_count; i++) {
        double total_budget = curve->budgets[curve->budget_order[i]] * total_weight;
        /* Ends with the first tie group that does not fit, or with an empty group. */
        while (spent + group_cost <= total_budget) {
            spent += group_cost;
            gain += group_gain;
            group_cost = group_gain = 0;
            if (next == end)
                break;
            do {
                group_cost += is_selected[next->unit] * next->cost;
                group_gain += is_selected[next->unit] * next->gain;
            } while (!next++->ends_tie_group);
        }
        double fraction = group_cost > 0 ? (total_budget - spent) / group_cost : 0;
        gains[curve->budget_order[i]] = (gain + fraction * group_gain) / total_weight;
    }
}

[[nodiscard]] static rtree_status run_replicate(void *context, int worker, int64_t index)
{
    const curve_context *curve = context;
    uint8_t *is_selected = curve->is_selected + worker * curve->unit_count;
    rt_draw_half_sample(rt_random_create_stream(curve->seed, "half-sample of a budget", index),
                        curve->unit_count, index == curve->replicate_count, is_selected);
    double total_weight = 0;
    for (int64_t unit = 0; unit < curve->unit_count; unit++)
        total_weight += is_selected[unit] * curve->unit_weights[unit];
    for (int64_t rule = 0; rule < curve->rule_count; rule++)
        evaluate_path(curve, curve->paths[rule], is_selected, total_weight,
                      curve->gains + (index * curve->rule_count + rule) * curve->budget_count);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status number_units(rt_summary *summary, curve_context *curve)
{
    const rt_row_set *rows = &summary->rows;
    curve->unit_of_index = RT_NEW(&summary->arena, int32_t, rows->row_count);
    curve->unit_weights = RT_NEW_ZERO(&summary->arena, double, rows->row_count);
    if (!curve->unit_of_index || !curve->unit_weights)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < rows->row_count; curve->unit_count++)
        for (int64_t end = rt_row_set_find_unit_end(rows, i); i < end; i++) {
            curve->unit_of_index[i] = (int32_t)curve->unit_count;
            curve->unit_weights[curve->unit_count] += rt_row_set_get_weight(rows, i);
        }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status score_path(rt_analysis *analysis, const double *rewards,
                                             const rt_allocation_path *path,
                                             const int32_t *unit_of_index, scored_path *scored)
{
    rt_summary *summary = &analysis->summary;
    *scored = (scored_path){RT_NEW(&summary->arena, scored_upgrade, path->upgrade_count),
                            path->upgrade_count};
    if (!scored->upgrades)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < path->upgrade_count; i++) {
        rt_upgrade upgrade = path->upgrades[i];
        const double *values =
            rewards + summary->rows.row_indices[upgrade.index] * analysis->arm_count;
        double gain = rt_row_set_get_weight(&summary->rows, upgrade.index) *
                      (values[upgrade.to_arm] - values[upgrade.from_arm]);
        scored->upgrades[i] = (scored_upgrade){upgrade.cost, gain, unit_of_index[upgrade.index],
                                               upgrade.ends_tie_group};
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status create_paths(rt_analysis *analysis, const rtree_matrix *effects,
                                               const rtree_matrix *costs, curve_context *curve)
{
    rt_summary *summary = &analysis->summary;
    int64_t effect_count = analysis->arm_count - 1;
    RT_TRY(rt_summary_check_matrix(summary, effects, "effects", MAX_RULES * effect_count));
    if (effects->cols % effect_count != 0)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "effects has %" PRId64 " columns, but must have %" PRId64
                            " for each of 1 or 2 rules: one for each arm besides the control",
                            effects->cols, effect_count);
    curve->rule_count = effects->cols / effect_count;
    double *rewards = nullptr;
    rtree_matrix cost_view;
    RT_TRY(rt_compute_rewards(analysis, nullptr, &rewards));
    RT_TRY(rt_view_costs(summary, costs, analysis->arm_count, &cost_view));
    RT_TRY(number_units(summary, curve));
    for (int64_t rule = 0; rule < curve->rule_count; rule++) {
        rt_allocation_path path;
        RT_TRY(rt_allocation_path_create(summary, effects, rule * effect_count, &cost_view, &path));
        RT_TRY(score_path(analysis, rewards, &path, curve->unit_of_index, &curve->paths[rule]));
    }
    return rt_analysis_check_priorities(analysis, effects, "effects");
}

/* Returns the least budget at which every rule has made all its upgrades. */
static double compute_max_budget(const rt_summary *summary, const curve_context *curve)
{
    double max_cost = 0;
    for (int64_t rule = 0; rule < curve->rule_count; rule++) {
        double cost = 0;
        for (int64_t i = 0; i < curve->paths[rule].upgrade_count; i++)
            cost += curve->paths[rule].upgrades[i].cost;
        max_cost = fmax(max_cost, cost);
    }
    return max_cost / rt_row_set_sum_weights(&summary->rows);
}

[[nodiscard]] static rtree_status set_budgets(rt_summary *summary, const double *budgets,
                                              int64_t budget_count, curve_context *curve)
{
    double max_budget = compute_max_budget(summary, curve);
    if (!isfinite(max_budget))
        return rt_set_error(summary->err, RTREE_INVALID_DATA, "the sum of costs overflows");
    curve->budget_count = budgets ? budget_count : DEFAULT_BUDGET_COUNT;
    curve->budgets = RT_NEW(&summary->arena, double, curve->budget_count);
    if (!curve->budgets)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < curve->budget_count; i++) {
        curve->budgets[i] =
            budgets ? budgets[i] : max_budget * ((double)i / (DEFAULT_BUDGET_COUNT - 1));
        RT_TRY(rt_check_budget(curve->budgets[i], summary->err));
    }
    curve->budget_order = rt_argsort(curve->budgets, 1, curve->budget_count, &summary->arena);
    return curve->budget_order ? RTREE_OK : rt_set_out_of_memory(summary->err);
}

[[nodiscard]] static rtree_status tabulate_curve(rt_summary *summary, const curve_context *curve,
                                                 rtree_table **out)
{
    static const char *const extra_names[] = {"rule", "budget"};
    int64_t budget_count = curve->budget_count;
    int64_t row_count = (curve->rule_count == 1 ? 1 : MAX_RULES + 1) * budget_count;
    RT_TRY(rt_estimate_table_create(summary, row_count, extra_names, 2, out));
    for (int64_t row = 0; row < row_count; row++) {
        /* A rule of MAX_RULES is rule 0 minus rule 1. */
        int64_t rule = row / budget_count, index = row % budget_count;
        const double *gains = curve->gains + rule % MAX_RULES * budget_count + index;
        rt_estimate estimate = rt_estimate_from_half_samples(
            gains, rule == MAX_RULES ? gains + budget_count : nullptr,
            curve->rule_count * budget_count, curve->replicate_count, curve->unit_count);
        double *values = rt_estimate_table_set_row(summary, *out, row, estimate);
        values[RT_COLUMN_FIRST_EXTRA] = (double)rule;
        values[RT_COLUMN_FIRST_EXTRA + 1] = curve->budgets[index];
    }
    if (curve->unit_count < 2)
        rt_summary_warn_undefined_std_errors(summary);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status compute_curve(rt_analysis *analysis, const rtree_matrix *effects,
                                                const rtree_matrix *costs, const double *budgets,
                                                int64_t budget_count, rtree_table **out)
{
    constexpr int MAX_BUDGET_COUNT = 1 << 20;
    constexpr double NANOSECONDS_PER_UPGRADE = 5;
    rt_summary *summary = &analysis->summary;
    rtree_error *err = summary->err;
    RT_REQUIRE(costs);
    if (budgets && (budget_count < 1 || budget_count > MAX_BUDGET_COUNT))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "budget_count must be from 1 to %d, got %" PRId64, MAX_BUDGET_COUNT,
                            budget_count);
    curve_context curve = {.seed = summary->params.seed,
                           .replicate_count = summary->params.replicate_count};
    RT_TRY(create_paths(analysis, effects, costs, &curve));
    RT_TRY(set_budgets(summary, budgets, budget_count, &curve));
    int64_t task_count = curve.replicate_count + 1;
    rt_execution execution = rt_get_execution(&summary->options);
    int worker_count = rt_choose_worker_count(
        execution, task_count,
        NANOSECONDS_PER_UPGRADE * (double)(task_count * effects->cols * summary->rows.row_count));
    curve.is_selected = RT_NEW(&summary->arena, uint8_t, worker_count *curve.unit_count);
    curve.gains = RT_NEW(&summary->arena, double, task_count *curve.rule_count *curve.budget_count);
    if (!curve.is_selected || !curve.gains)
        return rt_set_out_of_memory(err);
    RT_TRY(rt_parallel_for(execution, "resampling", worker_count, task_count, run_replicate, &curve,
                           err));
    return tabulate_curve(summary, &curve, out);
}

rtree_status rtree_forest_allocate_budget(const rtree_forest *forest, const rtree_data *data,
                                          const rtree_matrix *effects, const rtree_matrix *costs,
                                          const double *budgets, int64_t budget_count,
                                          const rtree_options *options, rtree_table **out,
                                          rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_policy_open_analysis(&analysis, forest, data, options, "a budget", err);
    if (status == RTREE_OK)
        status = compute_curve(&analysis, effects, costs, budgets, budget_count, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}
