/* Groups equal rows by their 64-bit hashes, in linear time. */
#ifndef RT_DATA_ROW_GROUPS_H
#define RT_DATA_ROW_GROUPS_H

#include "data/data.h"

/* The columns that make two rows equal. The predictors are the features, treatments, instruments
 * and exposure, and the responses are the outcomes and the event. Weights and clusters are neither.
 */
static constexpr int RT_PREDICTOR_MATRIX_COUNT = 4;
static constexpr int RT_RESPONSE_MATRIX_COUNT = 2;

typedef struct rt_row_columns {
    rtree_matrix predictors[RT_PREDICTOR_MATRIX_COUNT], responses[RT_RESPONSE_MATRIX_COUNT];
    const uint64_t *feature_hashes; /* by row, if x is sparse */
} rt_row_columns;

/* A role that is not set gives a matrix of 0 columns. Check the arena for failure. */
rt_row_columns rt_get_row_columns(const rtree_data *data, rt_arena *arena);

/* The hashes treat all NaNs as equal, and -0 as 0. */
uint64_t rt_hash_predictors(const rt_row_columns *columns, int64_t row);
uint64_t rt_hash_responses(const rt_row_columns *columns, int64_t row);

static constexpr int RT_HASH_BLOCK_ROWS = 64;

/* Writes the sum of both hashes for RT_HASH_BLOCK_ROWS rows from first_row, and 0 past the last. */
void rt_hash_row_block(const rt_row_columns *columns, int64_t first_row, uint64_t *hashes);

/* Sets first_indices[i] to the least j with keys[j] = keys[i], for count >= 1 keys. Returns the
 * number of distinct keys, or -1 if allocation fails. */
[[nodiscard]] int64_t rt_group_keys(const uint64_t *keys, int64_t count, int32_t *first_indices);

#endif
