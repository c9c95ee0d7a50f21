#include "data/row_groups.h"

#include <string.h>

#include "base/sort.h"
#include "data/nonzeros.h"
#include "math/random.h"

static constexpr uint64_t COLUMN_SALT_STEP = 0x9e3779b97f4a7c15U;

static rtree_matrix wrap_role(const rtree_data *data, rt_role_id role)
{
    return rt_matrix_wrap(data->roles[role].values, data->x.rows, data->roles[role].column_count);
}

static uint64_t hash_feature(int64_t column, double value)
{
    return rt_mix_bits((uint64_t)(column + 1) * COLUMN_SALT_STEP ^ rt_get_sort_key(value));
}

/* Returns the sums that add_column_hashes would find, by correcting that of a row of zeros. */
static const uint64_t *hash_sparse_rows(const rtree_matrix *x, rt_arena *arena)
{
    uint64_t *hashes = RT_NEW(arena, uint64_t, x->rows), zero_hash = 0;
    if (!hashes)
        return nullptr;
    for (int64_t column = 0; column < x->cols; column++)
        zero_hash += hash_feature(column, 0);
    for (int64_t row = 0; row < x->rows; row++)
        hashes[row] = zero_hash;
    for (rt_nonzero_iterator element = {.matrix = x}; rt_find_next_nonzero(&element);)
        hashes[element.row] +=
            hash_feature(element.column, element.value) - hash_feature(element.column, 0);
    return hashes;
}

rt_row_columns rt_get_row_columns(const rtree_data *data, rt_arena *arena)
{
    return (rt_row_columns){
        .predictors = {data->x, wrap_role(data, RT_ROLE_TREATMENT),
                       wrap_role(data, RT_ROLE_INSTRUMENT), wrap_role(data, RT_ROLE_EXPOSURE)},
        .responses = {wrap_role(data, RT_ROLE_OUTCOME), wrap_role(data, RT_ROLE_EVENT)},
        .feature_hashes =
            rt_matrix_is_sparse(&data->x) ? hash_sparse_rows(&data->x, arena) : nullptr};
}

/* Separates the responses from the predictors. */
static constexpr uint64_t RESPONSE_SALT = 0x2545f4914f6cdd1dU;

/* Adds one term for each column to the hashes of row_count rows. The terms are independent, so that
 * the CPU can pipeline them. */
static inline void add_column_hashes(const rtree_matrix *matrices, int matrix_count,
                                     int64_t first_row, int64_t row_count, uint64_t salt,
                                     uint64_t *restrict hashes)
{
    for (const rtree_matrix *matrix = matrices; matrix < matrices + matrix_count; matrix++)
        for (int64_t column = 0; column < matrix->cols; column++) {
            salt += COLUMN_SALT_STEP;
            for (int64_t i = 0; i < row_count; i++)
                hashes[i] += rt_mix_bits(
                    salt ^ rt_get_sort_key(rt_matrix_get(matrix, first_row + i, column)));
        }
}

static inline void add_predictor_hashes(const rt_row_columns *columns, int64_t first_row,
                                        int64_t row_count, uint64_t *restrict hashes)
{
    int first = columns->feature_hashes ? 1 : 0;
    for (int64_t i = 0; columns->feature_hashes && i < row_count; i++)
        hashes[i] += columns->feature_hashes[first_row + i];
    add_column_hashes(columns->predictors + first, RT_PREDICTOR_MATRIX_COUNT - first, first_row,
                      row_count, (uint64_t)(first * columns->predictors[0].cols) * COLUMN_SALT_STEP,
                      hashes);
}

uint64_t rt_hash_predictors(const rt_row_columns *columns, int64_t row)
{
    uint64_t hash = 0;
    add_predictor_hashes(columns, row, 1, &hash);
    return hash;
}

uint64_t rt_hash_responses(const rt_row_columns *columns, int64_t row)
{
    uint64_t hash = 0;
    add_column_hashes(columns->responses, RT_RESPONSE_MATRIX_COUNT, row, 1, RESPONSE_SALT, &hash);
    return hash;
}

void rt_hash_row_block(const rt_row_columns *columns, int64_t first_row, uint64_t *hashes)
{
    const rt_row_columns copy = *columns;
    int64_t count = rt_min(RT_HASH_BLOCK_ROWS, copy.predictors[0].rows - first_row);
    memset(hashes, 0, RT_HASH_BLOCK_ROWS * sizeof *hashes);
    add_predictor_hashes(&copy, first_row, count, hashes);
    add_column_hashes(copy.responses, RT_RESPONSE_MATRIX_COUNT, first_row, count, RESPONSE_SALT,
                      hashes);
}

/* Open addressing with linear probing, at a load factor of at most 1/2. */
int64_t rt_group_keys(const uint64_t *keys, int64_t count, int32_t *first_indices)
{
    rt_arena arena = {};
    int64_t slot_count = 2 * count, distinct_count = 0;
    int32_t *slots = RT_NEW(&arena, int32_t, slot_count);
    if (!slots)
        return -1;
    memset(slots, -1, (size_t)slot_count * sizeof *slots);
    for (int32_t i = 0; i < count; i++) {
        int64_t slot = (int64_t)((rt_mix_bits(keys[i]) >> 32) * (uint64_t)slot_count >> 32);
        while (slots[slot] >= 0 && keys[slots[slot]] != keys[i])
            slot = slot + 1 < slot_count ? slot + 1 : 0;
        if (slots[slot] < 0) {
            slots[slot] = i;
            distinct_count++;
        }
        first_indices[i] = slots[slot];
    }
    rt_arena_free(&arena);
    return distinct_count;
}
