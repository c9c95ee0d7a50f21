/* A tile is a block of query rows with each value replaced by its one-byte rank within the block.
 * One byte comparison then evaluates a split for a whole vector of rows, so evaluating every split
 * of a small tree is faster than traversing it row by row. */
#ifndef RT_TREE_TILE_H
#define RT_TREE_TILE_H

#include "tree/structure.h"

constexpr int RT_TILE_ROWS = 254;
constexpr int RT_TILE_STRIDE = 256;
constexpr int RT_TILE_MAX_SPLITS = 255;

static_assert(RT_TILE_ROWS < UINT8_MAX, "code 0 is a missing value, and UINT8_MAX an absent one");
static_assert(RT_TILE_MAX_SPLITS <= UINT8_MAX, "a leaf index must fit in a byte");

/* Each array has feature_count x RT_TILE_STRIDE elements. */
typedef struct rt_tile {
    int64_t feature_count;
    uint64_t *keys;       /* the sort keys of the distinct values, then UINT64_MAX */
    uint8_t *codes;       /* by row: 0 if the value is missing, else 1 + its rank */
    uint8_t *level_codes; /* by level: its code, or UINT8_MAX if no row has it */
} rt_tile;

/* The caller checks arena->failed. */
rt_tile rt_tile_create(int64_t feature_count, rt_arena *arena);
/* Encodes all the rows of `features`, of which there are at most RT_TILE_ROWS. */
void rt_tile_encode(const rt_tile *tile, const rt_feature_view *features);
/* Returns the code of `value` in `feature`, or UINT8_MAX if no row has it. */
uint8_t rt_tile_find_code(const rt_tile *tile, int64_t feature, double value);
/* Estimates the cycles that a tile of row_count rows saves over traversal. Returns 0 if it saves
 * none, or if `structure` has no splits or more than RT_TILE_MAX_SPLITS. */
double rt_tile_estimate_saved_cycles(const rt_tree_structure *structure, int64_t row_count);
/* Estimates the cycles that rt_tile_encode takes. */
double rt_tile_estimate_encoding_cycles(int64_t feature_count, int64_t row_count);

#endif
