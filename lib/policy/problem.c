#include "policy/problem.h"

#include "base/buffer.h"
#include "base/sort.h"
#include "data/sample.h"

typedef struct problem_builder {
    const rt_policy_data *data;
    const rt_policy_params *params;
    const int32_t *row_indices;
    rt_policy_problem *problem;
    rt_arena *arena;
    rt_sort_item *sort_items; /* 2 x row_count */
    rtree_buffer orderings;   /* an array of rt_ordering */
    rtree_error *err;
} problem_builder;

/* Writes the losses of each row, and returns the sum of the rows' largest losses. */
static double compute_losses(const problem_builder *builder, double *losses)
{
    const rt_policy_data *data = builder->data;
    double total = 0;
    for (int64_t i = 0; i < builder->problem->row_count; i++, losses += data->arm_count) {
        int64_t row = builder->row_indices[i];
        const double *gains = data->gains + row * (data->arm_count - 1);
        double weight = rt_get_weight(data->weights, row), max_gain = 0, min_gain = 0;
        for (int64_t k = 0; k < data->arm_count - 1; k++) {
            max_gain = fmax(max_gain, gains[k]);
            min_gain = fmin(min_gain, gains[k]);
        }
        for (int64_t arm = 0; arm < data->arm_count; arm++)
            losses[arm] = weight * (max_gain - (arm > 0 ? gains[arm - 1] : 0));
        total += weight * (max_gain - min_gain);
    }
    return total;
}

/* Scales `total` to under 2^50, so that a sum of up to four totals is an exact integer. */
static void round_losses(double *losses, int64_t count, double total)
{
    constexpr int TOTAL_BITS = 50;
    int exponent = 0;
    (void)frexp(total, &exponent);
    for (int64_t i = 0; i < count; i++)
        losses[i] = rint(ldexp(losses[i], TOTAL_BITS - exponent));
}

/* Sets `codes` to the rank of each row's value, with the missing value first, and returns the
 * number of codes. If split_points is positive and less than the number of splits, consecutive
 * values share a code, so that each code has about the same number of rows. */
static int32_t encode_feature(const problem_builder *builder, int32_t feature, int64_t split_points,
                              int32_t *codes, bool *has_missing)
{
    int64_t row_count = builder->problem->row_count, missing_count = 0, split_count = 0;
    rt_sort_item *items = builder->sort_items;
    for (int32_t i = 0; i < row_count; i++) {
        double value =
            rt_feature_view_get(&builder->data->features, builder->row_indices[i], feature);
        items[i] = (rt_sort_item){rt_get_sort_key(value), i};
        missing_count += isnan(value) != 0;
    }
    rt_sort_items(items, items + row_count, row_count);
    for (int64_t i = missing_count + 1; i < row_count; i++)
        split_count += items[i].key != items[i - 1].key;
    bool is_binned = split_points > 0 && split_count > split_points;
    int32_t code = 0;
    for (int64_t i = 0, previous_quantile = 0; i < row_count; i++) {
        if (i > 0 && items[i].key != items[i - 1].key) {
            int64_t quantile =
                (i - missing_count) * (split_points + 1) / rt_max(1, row_count - missing_count);
            code += !is_binned || i == missing_count || quantile > previous_quantile;
            previous_quantile = quantile;
        }
        codes[items[i].index] = code;
    }
    *has_missing = missing_count > 0;
    return code + 1;
}

static void add_ordering(problem_builder *builder, rt_ordering ordering)
{
    rt_policy_problem *problem = builder->problem;
    rt_buffer_append(&builder->orderings, &ordering, sizeof ordering);
    problem->ordering_count++;
    problem->max_bin_count = (int32_t)rt_max(problem->max_bin_count, ordering.bin_count);
}

/* Adds the ordering that moves code 0, the missing value, behind the others. */
static void add_missing_last_ordering(problem_builder *builder, rt_ordering ordering)
{
    int32_t *bin_of_code = RT_NEW(builder->arena, int32_t, ordering.bin_count);
    for (int32_t code = 0; bin_of_code && code < ordering.bin_count; code++)
        bin_of_code[code] = code > 0 ? code - 1 : ordering.bin_count - 1;
    ordering.bin_of_code = bin_of_code;
    add_ordering(builder, ordering);
}

/* Adds one ordering for each chain of a symmetric chain decomposition (Greene and Kleitman 1976) of
 * the subsets of all codes but the last. Reading a 0 bit as an opening and a 1 bit as a closing
 * parenthesis, a chain starts at a subset with no unmatched 1, and adds its unmatched 0s in turn.
 */
static void add_subset_orderings(problem_builder *builder, rt_ordering ordering)
{
    int32_t code_count = ordering.bin_count;
    for (uint32_t subset = 0; subset < 1U << (code_count - 1); subset++) {
        int32_t unmatched_codes[RT_MAX_ENUMERATED_LEVELS], unmatched_count = 0;
        for (int32_t code = 0; code < code_count - 1 && unmatched_count >= 0; code++)
            if (subset >> code & 1)
                unmatched_count--;
            else
                unmatched_codes[unmatched_count++] = code;
        if (unmatched_count < 0)
            continue;
        int32_t *bin_of_code = RT_NEW(builder->arena, int32_t, code_count);
        if (!bin_of_code)
            return;
        int32_t first_bin = subset != 0, last_bin = first_bin + unmatched_count;
        for (int32_t code = 0; code < code_count; code++)
            bin_of_code[code] = subset >> code & 1 ? 0 : last_bin;
        for (int32_t i = 0; i < unmatched_count; i++)
            bin_of_code[unmatched_codes[i]] = first_bin + i;
        add_ordering(builder,
                     (rt_ordering){ordering.feature, last_bin + 1, ordering.codes, bin_of_code});
    }
}

/* Adds the ordering of the codes by their mean difference in loss between two arms. The codes that
 * favour first_arm are a prefix, which is the best single split for that pair. */
static void add_mean_difference_ordering(problem_builder *builder, rt_ordering ordering,
                                         int32_t first_arm, int32_t second_arm)
{
    const rt_policy_problem *problem = builder->problem;
    rt_arena scratch = {};
    int32_t *bin_of_code = RT_NEW(builder->arena, int32_t, ordering.bin_count);
    double *means = RT_NEW_ZERO(&scratch, double, ordering.bin_count);
    double *weights = RT_NEW_ZERO(&scratch, double, ordering.bin_count);
    const int32_t *order = nullptr;
    if (bin_of_code && means && weights) {
        for (int64_t i = 0; i < problem->row_count; i++) {
            const double *losses = problem->losses + i * problem->arm_count;
            means[ordering.codes[i]] += losses[first_arm] - losses[second_arm];
            weights[ordering.codes[i]] +=
                rt_get_weight(builder->data->weights, builder->row_indices[i]);
        }
        for (int32_t code = 0; code < ordering.bin_count; code++)
            means[code] /= weights[code];
        order = rt_argsort(means, 1, ordering.bin_count, &scratch);
    }
    for (int32_t bin = 0; order && bin < ordering.bin_count; bin++)
        bin_of_code[order[bin]] = bin;
    builder->arena->failed |= !order;
    rt_arena_free(&scratch);
    ordering.bin_of_code = bin_of_code;
    add_ordering(builder, ordering);
}

[[nodiscard]] static rtree_status add_categorical_orderings(problem_builder *builder,
                                                            rt_ordering ordering)
{
    const rt_policy_params *params = builder->params;
    int32_t code_count = ordering.bin_count;
    if (code_count <= RT_MAX_ENUMERATED_LEVELS &&
        (params->split_points == 0 || (1 << (code_count - 1)) - 1 <= params->split_points)) {
        add_subset_orderings(builder, ordering);
        return RTREE_OK;
    }
    if (params->split_points == 0 && (params->search_depth > 1 || params->min_leaf > 1)) {
        const char *name = builder->data->schema->features[ordering.feature].name;
        return rt_set_error(builder->err, RTREE_LIMIT_EXCEEDED,
                            "feature %d (%.40s) has %d levels, but an exact policy search supports "
                            "%d; set split_points to order the levels by their mean rewards, or "
                            "exclude the feature with columns",
                            ordering.feature, name ? name : "unnamed", code_count,
                            RT_MAX_ENUMERATED_LEVELS);
    }
    for (int32_t second_arm = 1; second_arm < builder->problem->arm_count; second_arm++)
        for (int32_t first_arm = 0; first_arm < second_arm; first_arm++)
            add_mean_difference_ordering(builder, ordering, first_arm, second_arm);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status add_feature_orderings(problem_builder *builder, int32_t feature)
{
    int32_t *codes = RT_NEW(builder->arena, int32_t, builder->problem->row_count);
    if (!codes)
        return rt_set_out_of_memory(builder->err);
    bool is_categorical = builder->data->schema->features[feature].level_count > 0;
    bool has_missing = false;
    int32_t code_count = encode_feature(
        builder, feature, is_categorical ? 0 : builder->params->split_points, codes, &has_missing);
    rt_ordering ordering = {feature, code_count, codes, nullptr};
    if (code_count < 2)
        return RTREE_OK;
    if (is_categorical)
        return add_categorical_orderings(builder, ordering);
    add_ordering(builder, ordering);
    if (has_missing && code_count > 2)
        add_missing_last_ordering(builder, ordering);
    return RTREE_OK;
}

rtree_status rt_policy_problem_create(const rt_policy_data *data, const rt_policy_params *params,
                                      const int32_t *row_indices, int64_t row_count,
                                      rt_arena *arena, rt_policy_problem *problem, rtree_error *err)
{
    double *losses = RT_NEW(arena, double, row_count * data->arm_count);
    *problem = (rt_policy_problem){.row_count = (int32_t)row_count,
                                   .arm_count = (int32_t)data->arm_count,
                                   .max_bin_count = 1,
                                   .min_leaf = params->min_leaf,
                                   .losses = losses};
    problem_builder builder = {.data = data,
                               .params = params,
                               .row_indices = row_indices,
                               .problem = problem,
                               .arena = arena,
                               .sort_items = RT_NEW(arena, rt_sort_item, 2 * row_count),
                               .err = err};
    if (!losses || !builder.sort_items)
        return rt_set_out_of_memory(err);
    round_losses(losses, row_count * data->arm_count, compute_losses(&builder, losses));
    rtree_status status = RTREE_OK;
    for (int64_t i = 0; i < params->feature_count && status == RTREE_OK; i++)
        status = add_feature_orderings(&builder, params->feature_indices[i]);
    arena->failed |= builder.orderings.failed;
    if (!arena->failed && problem->ordering_count > 0)
        problem->orderings =
            RT_NEW_COPY(arena, rt_ordering, builder.orderings.bytes, problem->ordering_count);
    rt_buffer_clear(&builder.orderings);
    return status == RTREE_OK && arena->failed ? rt_set_out_of_memory(err) : status;
}
