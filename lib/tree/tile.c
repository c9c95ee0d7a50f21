#include "tree/tile.h"

#include <string.h>

#include "base/sort.h"

rt_tile rt_tile_create(int64_t feature_count, rt_arena *arena)
{
    int64_t size = feature_count * RT_TILE_STRIDE;
    return (rt_tile){feature_count, RT_NEW(arena, uint64_t, size),
                     RT_NEW_ZERO(arena, uint8_t, size), RT_NEW(arena, uint8_t, size)};
}

static void encode_feature(const rt_tile *tile, const rt_feature_view *features, int64_t feature)
{
    int64_t row_count = features->row_count, offset = feature * RT_TILE_STRIDE;
    uint64_t *keys = tile->keys + offset, previous_key = 0;
    uint8_t *codes = tile->codes + offset;
    double values[RT_TILE_ROWS];
    rt_sort_item items[2 * RT_TILE_ROWS];
    for (int32_t row = 0; row < row_count; row++) {
        values[row] = rt_feature_view_get(features, row, feature);
        items[row] = (rt_sort_item){rt_get_sort_key(values[row]), row};
    }
    rt_sort_items(items, items + row_count, row_count);
    int code = 0;
    for (int64_t i = 0; i < row_count; i++) {
        keys[code] = items[i].key;
        code += items[i].key != previous_key;
        previous_key = items[i].key;
        codes[items[i].index] = (uint8_t)code;
    }
    while (code < RT_TILE_STRIDE)
        keys[code++] = UINT64_MAX;
    uint8_t *level_codes = memset(tile->level_codes + offset, UINT8_MAX, RT_TILE_STRIDE);
    for (int64_t row = 0; row < row_count; row++)
        if (values[row] >= 0 && values[row] < RT_TILE_STRIDE && values[row] == (int)values[row])
            level_codes[(int)values[row]] = codes[row];
}

void rt_tile_encode(const rt_tile *tile, const rt_feature_view *features)
{
    for (int64_t feature = 0; feature < tile->feature_count; feature++)
        encode_feature(tile, features, feature);
}

uint8_t rt_tile_find_code(const rt_tile *tile, int64_t feature, double value)
{
    const uint64_t *keys = tile->keys + feature * RT_TILE_STRIDE, key = rt_get_sort_key(value);
    int rank = 0;
    for (int half = RT_TILE_STRIDE / 2; half > 0; half /= 2)
        rank += keys[rank + half - 1] < key ? half : 0;
    return keys[rank] == key ? (uint8_t)(rank + 1) : UINT8_MAX;
}

double rt_tile_estimate_saved_cycles(const rt_tree_structure *structure, int64_t row_count)
{
    constexpr int64_t CYCLES_PER_SPLIT = 40;
    constexpr int64_t CYCLES_PER_LEVEL = 5;
    if (structure->split_count == 0 || structure->split_count > RT_TILE_MAX_SPLITS)
        return 0;
    int64_t depth = 33 - __builtin_clz((unsigned)structure->split_count);
    int64_t cycles_per_step = structure->level_count > 0 ? 12 : 4;
    return (double)rt_max(0, cycles_per_step * row_count * depth -
                                 CYCLES_PER_SPLIT * structure->split_count -
                                 CYCLES_PER_LEVEL * structure->level_count);
}

double rt_tile_estimate_encoding_cycles(int64_t feature_count, int64_t row_count)
{
    constexpr double CYCLES_PER_VALUE = 60;
    return CYCLES_PER_VALUE * (double)feature_count * (double)row_count;
}
