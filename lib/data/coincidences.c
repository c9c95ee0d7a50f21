/* A pattern is a distinct vector of predictors, and a group is a distinct row. Two tests each
 * select candidate groups, whose rows are unlikely to be equal by chance, and estimate from the
 * unequal rows how many candidates chance would give. */
#include "data/coincidences.h"

#include <math.h>

#include "base/sort.h"
#include "data/sparse_columns.h"

/* With fewer distinct rows, the estimates of chance are unreliable. */
static constexpr int MIN_GROUP_COUNT = 20;
/* Copies that inflate the variance of a mean by less than this do not change a model materially,
 * and sampling units of several rows disable some fast paths. */
static constexpr double MIN_VARIANCE_INFLATION = 0.01;
/* Fewer repeated rows than this are too little evidence, since the estimate of chance is noisy. */
static constexpr int MIN_COPY_COUNT = 4;
/* Candidates are copies if they exceed their expected count by this factor, which bounds the false
 * discovery rate at 1/5, and by this many Poisson standard deviations. */
static constexpr double MIN_EXCESS_FACTOR = 5;
static constexpr double MIN_EXCESS_DEVIATIONS = 10;
/* A pattern is rare if fewer other rows than this are expected to have it. */
static constexpr double RARE_PATTERN_ROWS = 0.05;
/* A pattern is common from this expected row count. If its rows all have one response, that shows a
 * response without noise. An integer column with this many rows for each value is discrete. */
static constexpr double COMMON_PATTERN_ROWS = 3;
/* More equal outcomes than this in a pattern that is not rare are a point mass, such as a cap. */
static constexpr int MAX_TIED_OUTCOMES = 32;

/* The arrays are indexed by group. A pattern's statistics are at the index of its first group. */
typedef struct coincidence_table {
    const rt_row_columns *columns;
    rt_sparse_columns sparse_columns;
    rt_row_group *groups;
    int64_t group_count;
    double row_count;
    int32_t *pattern;                                   /* the first group of the same pattern */
    int32_t *pattern_group_counts, *pattern_row_counts; /* 0 unless first in the pattern */
    double *expected_rows; /* other rows with the pattern, if the predictors were independent */
    /* Workspaces. */
    uint64_t *keys;
    int32_t *first_indices, *value_counts;
    rt_sort_item *items;
} coincidence_table;

static bool exceeds_chance(double observed, double expected)
{
    return observed > MIN_EXCESS_FACTOR * expected + MIN_EXCESS_DEVIATIONS * sqrt(expected);
}

/* Whether the groups with `has_copies` have enough copies to merge. */
static bool has_material_copies(const coincidence_table *table)
{
    double copy_count = 0, ordered_pair_count = 0;
    for (int64_t g = 0; g < table->group_count; g++) {
        double row_count = table->groups[g].has_copies ? table->groups[g].row_count : 1;
        copy_count += row_count - 1;
        ordered_pair_count += row_count * (row_count - 1);
    }
    return copy_count >= MIN_COPY_COUNT &&
           ordered_pair_count >= MIN_VARIANCE_INFLATION * table->row_count;
}

[[nodiscard]] static rtree_status find_patterns(const coincidence_table *table, rtree_error *err)
{
    for (int64_t g = 0; g < table->group_count; g++)
        table->keys[g] = rt_hash_predictors(table->columns, table->groups[g].first_row);
    if (rt_group_keys(table->keys, table->group_count, table->pattern) < 0)
        return rt_set_out_of_memory(err);
    for (int64_t g = 0; g < table->group_count; g++) {
        table->pattern_group_counts[table->pattern[g]]++;
        table->pattern_row_counts[table->pattern[g]] += table->groups[g].row_count;
        table->expected_rows[g] = table->row_count;
    }
    return RTREE_OK;
}

/* Multiplies expected_rows by the frequency of each group's value in one column. The rows of the
 * group's own pattern count only in a discrete column. Sets `max_expected_rows` to the maximum. */
[[nodiscard]] static rtree_status
apply_column_frequencies(const coincidence_table *table, const rtree_matrix *matrix, int64_t column,
                         double *max_expected_rows, rtree_error *err)
{
    bool is_integer = true;
    for (int64_t g = 0; g < table->group_count; g++) {
        double value = rt_matrix_get(matrix, table->groups[g].first_row, column);
        is_integer = is_integer && (isnan(value) || value == floor(value));
        table->keys[g] = rt_get_sort_key(value);
        table->value_counts[g] = 0;
    }
    int64_t distinct_count = rt_group_keys(table->keys, table->group_count, table->first_indices);
    if (distinct_count < 0)
        return rt_set_out_of_memory(err);
    for (int64_t g = 0; g < table->group_count; g++)
        table->value_counts[table->first_indices[g]] += table->groups[g].row_count;
    bool is_discrete =
        is_integer && table->row_count >= COMMON_PATTERN_ROWS * (double)distinct_count;
    *max_expected_rows = 0;
    for (int64_t g = 0; g < table->group_count; g++) {
        int32_t own_row_count = is_discrete ? 0 : table->pattern_row_counts[table->pattern[g]];
        table->expected_rows[g] *=
            (table->value_counts[table->first_indices[g]] - own_row_count) / table->row_count;
        if (table->expected_rows[g] > *max_expected_rows)
            *max_expected_rows = table->expected_rows[g];
    }
    return RTREE_OK;
}

/* apply_column_frequencies for a sparse feature, whose 0 is a discrete value. Returns the frequency
 * of 0, or -1 if allocation fails, and leaves it to the caller to multiply every group by it. */
static double apply_sparse_frequencies(const coincidence_table *table, int64_t column,
                                       const int32_t *row_groups)
{
    rt_column_entries entries = table->sparse_columns.entries;
    int64_t count = 0;
    bool is_integer = true;
    for (int64_t entry = entries.offsets[column]; entry < entries.offsets[column + 1]; entry++) {
        double value = entries.values[entry];
        if (row_groups[entries.rows[entry]] < 0)
            continue;
        is_integer = is_integer && (isnan(value) || value == floor(value));
        table->value_counts[count] = 0;
        table->keys[count++] = rt_get_sort_key(value);
    }
    int64_t distinct_count = count ? rt_group_keys(table->keys, count, table->first_indices) : 0;
    if (distinct_count < 0)
        return -1;
    uint64_t *groups = table->keys;
    double zero_count = table->row_count;
    for (int64_t entry = entries.offsets[column], i = 0; i < count; entry++) {
        int32_t g = row_groups[entries.rows[entry]];
        if (g < 0)
            continue;
        table->value_counts[table->first_indices[i]] += table->groups[g].row_count;
        zero_count -= table->groups[g].row_count;
        groups[i++] = (uint64_t)g;
    }
    bool is_discrete =
        is_integer && table->row_count >= COMMON_PATTERN_ROWS * (double)(distinct_count + 1);
    for (int64_t i = 0; i < count; i++) {
        int32_t own_row_count =
            is_discrete ? 0 : table->pattern_row_counts[table->pattern[groups[i]]];
        table->expected_rows[groups[i]] *=
            (table->value_counts[table->first_indices[i]] - own_row_count) / zero_count;
    }
    return zero_count / table->row_count;
}

[[nodiscard]] static rtree_status apply_sparse_columns(const coincidence_table *table,
                                                       rt_arena *scratch, rtree_error *err)
{
    const rtree_matrix *x = &table->columns->predictors[0];
    int32_t *row_groups = RT_NEW(scratch, int32_t, x->rows); /* -1 unless first in its group */
    if (!row_groups)
        return rt_set_out_of_memory(err);
    memset(row_groups, -1, (size_t)x->rows * sizeof *row_groups);
    for (int32_t g = 0; g < table->group_count; g++)
        row_groups[table->groups[g].first_row] = g;
    double zero_row_frequency = 1;
    for (int64_t column = 0; column < x->cols; column++) {
        double frequency = table->sparse_columns.is_sparse[column]
                               ? apply_sparse_frequencies(table, column, row_groups)
                               : 1;
        if (frequency < 0)
            return rt_set_out_of_memory(err);
        zero_row_frequency *= frequency;
    }
    for (int64_t g = 0; g < table->group_count; g++)
        table->expected_rows[g] *= zero_row_frequency;
    return RTREE_OK;
}

/* Stops once no coincidence is expected, which takes one column if that is continuous. */
[[nodiscard]] static rtree_status estimate_pattern_frequencies(const coincidence_table *table,
                                                               rtree_error *err)
{
    constexpr double NEGLIGIBLE_ROW_COUNT = 1e-6;
    double max_expected_rows = table->row_count;
    for (int i = 0; i < RT_PREDICTOR_MATRIX_COUNT; i++) {
        const rtree_matrix *matrix = &table->columns->predictors[i];
        for (int64_t column = 0;
             column < matrix->cols && max_expected_rows * table->row_count > NEGLIGIBLE_ROW_COUNT;
             column++)
            if (i > 0 || !rt_is_sparse_column(&table->sparse_columns, column))
                RT_TRY(apply_column_frequencies(table, matrix, column, &max_expected_rows, err));
    }
    return RTREE_OK;
}

/* Sets `probability` to that of two different groups having the same response. */
[[nodiscard]] static rtree_status compute_response_agreement(const coincidence_table *table,
                                                             double *probability, rtree_error *err)
{
    for (int64_t g = 0; g < table->group_count; g++) {
        table->keys[g] = rt_hash_responses(table->columns, table->groups[g].first_row);
        table->value_counts[g] = 0;
    }
    if (rt_group_keys(table->keys, table->group_count, table->first_indices) < 0)
        return rt_set_out_of_memory(err);
    int64_t pair_count = 0;
    for (int64_t g = 0; g < table->group_count; g++)
        pair_count += table->value_counts[table->first_indices[g]]++;
    *probability =
        (double)(2 * pair_count) / (double)(table->group_count * (table->group_count - 1));
    return RTREE_OK;
}

static bool is_rare_pattern(const coincidence_table *table, int64_t group)
{
    return table->expected_rows[group] < RARE_PATTERN_ROWS;
}

static bool has_one_response(const coincidence_table *table, int64_t group)
{
    return table->pattern_group_counts[table->pattern[group]] == 1;
}

/* Whether the response is a function of discrete predictors: no pattern has two responses, and the
 * patterns repeat about as often as independent columns predict. */
static bool is_noiseless_table(const coincidence_table *table)
{
    double observed_pair_count = 0, expected_pair_count = 0;
    for (int64_t g = 0; g < table->group_count; g++) {
        if (!has_one_response(table, g))
            return false;
        double row_count = table->groups[g].row_count;
        observed_pair_count += row_count * (row_count - 1) / 2;
        expected_pair_count += row_count * table->expected_rows[g] / 2;
    }
    return 3 * observed_pair_count > expected_pair_count &&
           !exceeds_chance(observed_pair_count, expected_pair_count);
}

static bool is_pattern_candidate(const coincidence_table *table, int64_t group)
{
    return table->groups[group].row_count > 1 && is_rare_pattern(table, group) &&
           has_one_response(table, group);
}

/* Tests the rare patterns that are repeated with one response. Replicates and dependent predictors
 * also repeat rare patterns, but with independent responses, so the patterns with several responses
 * measure their effect. Requires agreement < 1. */
static void mark_repeated_patterns(const coincidence_table *table, double agreement)
{
    double candidate_count = 0, mixed_count = 0, independent_pair_count = 0;
    for (int64_t g = 0; g < table->group_count; g++) {
        if (!is_rare_pattern(table, g))
            continue;
        candidate_count += is_pattern_candidate(table, g);
        mixed_count += table->pattern_group_counts[g] > 1;
        independent_pair_count += table->expected_rows[g] / 2;
    }
    /* Responses agree more often within a pattern than overall, so the odds are at least 1. */
    double odds = fmax(agreement / (1 - agreement), 1);
    if (!exceeds_chance(candidate_count,
                        fmax(mixed_count * odds, independent_pair_count * agreement)))
        return;
    for (int64_t g = 0; g < table->group_count; g++)
        table->groups[g].has_copies |= is_pattern_candidate(table, g);
}

/* `rank` is the group's position in table->items, which is sorted by the first outcome. */
static bool is_outcome_candidate(const coincidence_table *table, int64_t rank)
{
    const rt_sort_item *item = &table->items[rank];
    int32_t row_count = table->groups[item->index].row_count;
    bool is_shared = (rank > 0 && item[-1].key == item->key) ||
                     (rank + 1 < table->group_count && item[1].key == item->key);
    bool is_noiseless = has_one_response(table, item->index) &&
                        table->expected_rows[item->index] >= COMMON_PATTERN_ROWS;
    return row_count > 1 && !is_shared && !is_noiseless &&
           (row_count <= MAX_TIED_OUTCOMES || is_rare_pattern(table, item->index));
}

/* Returns the first outcome at `rank`, less that at rank - 1. */
static double get_outcome_gap(const coincidence_table *table, int64_t rank)
{
    const rtree_matrix *outcome = &table->columns->responses[0];
    return rt_matrix_get(outcome, table->groups[table->items[rank].index].first_row, 0) -
           rt_matrix_get(outcome, table->groups[table->items[rank - 1].index].first_row, 0);
}

/* Estimates the ties of the first outcome that chance gives within patterns, as the larger of two
 * figures. One is the values that different patterns share, times the odds that adjacent values
 * have the same pattern. The other is half of the pairs in one pattern that are one grid step
 * apart. */
static double estimate_outcome_ties(const coincidence_table *table)
{
    double grid_step = INFINITY;
    for (int64_t rank = 1; rank < table->group_count; rank++)
        if (get_outcome_gap(table, rank) > 0)
            grid_step = fmin(grid_step, get_outcome_gap(table, rank));
    double shared_value_count = 0, within_count = 0, between_count = 0, grid_pair_count = 0;
    double partial_tie_count = 0; /* only another response column differs */
    for (int64_t rank = 1; rank < table->group_count; rank++) {
        const rt_sort_item *item = &table->items[rank];
        bool has_same_pattern = table->pattern[item->index] == table->pattern[item[-1].index];
        if (item->key == item[-1].key) {
            shared_value_count += rank == 1 || item[-2].key != item->key;
            partial_tie_count += has_same_pattern;
            continue;
        }
        within_count += has_same_pattern;
        between_count += !has_same_pattern;
        grid_pair_count += has_same_pattern && get_outcome_gap(table, rank) < 1.5 * grid_step;
    }
    return partial_tie_count +
           fmax((shared_value_count + 1) * within_count / (between_count + 1), grid_pair_count / 2);
}

/* Tests the repeated rows whose first outcome no other group has. */
static void mark_repeated_outcomes(const coincidence_table *table)
{
    for (int32_t g = 0; g < table->group_count; g++)
        table->items[g] =
            (rt_sort_item){rt_get_sort_key(rt_matrix_get(&table->columns->responses[0],
                                                         table->groups[g].first_row, 0)),
                           g};
    rt_sort_items(table->items, table->items + table->group_count, table->group_count);
    double candidate_count = 0;
    for (int64_t rank = 0; rank < table->group_count; rank++)
        candidate_count += is_outcome_candidate(table, rank);
    if (!exceeds_chance(candidate_count, estimate_outcome_ties(table)))
        return;
    for (int64_t rank = 0; rank < table->group_count; rank++)
        table->groups[table->items[rank].index].has_copies |= is_outcome_candidate(table, rank);
}

/* Sets `agreement`, and the statistics of the patterns. */
[[nodiscard]] static rtree_status describe_groups(coincidence_table *table, rt_arena *scratch,
                                                  double *agreement, rtree_error *err)
{
    table->keys = RT_NEW(scratch, uint64_t, table->group_count);
    table->first_indices = RT_NEW(scratch, int32_t, table->group_count);
    table->value_counts = RT_NEW(scratch, int32_t, table->group_count);
    if (scratch->failed)
        return rt_set_out_of_memory(err);
    RT_TRY(compute_response_agreement(table, agreement, err));
    RT_TRY(find_patterns(table, err));
    if (table->sparse_columns.is_sparse)
        RT_TRY(apply_sparse_columns(table, scratch, err));
    return estimate_pattern_frequencies(table, err);
}

[[nodiscard]] static rtree_status mark_copies(coincidence_table *table, rt_arena *arena,
                                              rtree_error *err)
{
    int64_t count = table->group_count;
    table->pattern = RT_NEW(arena, int32_t, count);
    table->pattern_group_counts = RT_NEW_ZERO(arena, int32_t, count);
    table->pattern_row_counts = RT_NEW_ZERO(arena, int32_t, count);
    table->expected_rows = RT_NEW(arena, double, count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rt_arena scratch = {};
    double agreement = 1;
    rtree_status status = describe_groups(table, &scratch, &agreement, err);
    rt_arena_free(&scratch);
    /* A constant response cannot tell copies from replicates. */
    if (status != RTREE_OK || agreement == 1 || is_noiseless_table(table))
        return status;
    table->items = RT_NEW(arena, rt_sort_item, 2 * count);
    if (!table->items)
        return rt_set_out_of_memory(err);
    mark_repeated_patterns(table, agreement);
    mark_repeated_outcomes(table);
    return RTREE_OK;
}

static void clear_marks(const coincidence_table *table)
{
    for (int64_t g = 0; g < table->group_count; g++)
        table->groups[g].has_copies = false;
}

rtree_status rt_classify_row_groups(const rtree_data *data, rt_row_group *groups,
                                    int64_t group_count, rtree_error *err)
{
    coincidence_table table = {.groups = groups, .group_count = group_count};
    for (int64_t g = 0; g < group_count; g++) {
        table.row_count += groups[g].row_count;
        groups[g].has_copies = true;
    }
    bool may_have_copies = has_material_copies(&table);
    clear_marks(&table);
    if (!may_have_copies || group_count < MIN_GROUP_COUNT ||
        data->roles[RT_ROLE_OUTCOME].column_count == 0)
        return RTREE_OK;
    rt_arena arena = {};
    rt_row_columns columns = rt_get_row_columns(data, &arena);
    table.columns = &columns;
    table.sparse_columns = rt_find_sparse_columns(data, &arena);
    rtree_status status = mark_copies(&table, &arena, err);
    rt_arena_free(&arena);
    if (!has_material_copies(&table))
        clear_marks(&table);
    return status;
}
