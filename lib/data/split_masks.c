#include "data/split_masks.h"

static constexpr int MAX_DISTINCT_VALUES = 32;
static_assert(2 * MAX_DISTINCT_VALUES - 1 < 64, "a feature's cuts must fit in one word");
/* With more words in a row, sorting is cheaper. */
static constexpr int MAX_WORD_COUNT = 64;

/* Returns the number of bits that `ranks` needs, or 0 if the feature gets none. */
static int count_cuts(const rt_feature_ranks *ranks)
{
    int value_count = ranks->code_count - 1;
    if (ranks->level_count > 0 || ranks->is_constant || value_count > MAX_DISTINCT_VALUES)
        return 0;
    return ranks->has_missing ? 2 * value_count - 1 : value_count - 1;
}

/* Sets the cuts and left_bits of `feature`, whose code in a row is codes[row * code_stride]. */
static void encode_feature(const rt_split_masks *masks, int32_t feature,
                           const rt_feature_ranks *ranks, const int32_t *codes, int64_t code_stride,
                           int64_t row_count)
{
    int32_t example_rows[MAX_DISTINCT_VALUES + 1] = {};
    for (int32_t row = 0; row < row_count; row++)
        example_rows[codes[row * code_stride]] = row;
    uint64_t left_bits_by_code[MAX_DISTINCT_VALUES + 1] = {};
    int64_t word = masks->word_indices[feature];
    int bit = __builtin_ctzll(masks->feature_bits[feature]);
    for (int missing_right = 0; missing_right <= ranks->has_missing; missing_right++)
        for (int low = missing_right || !ranks->has_missing; low < ranks->code_count - 1;
             low++, bit++) {
            masks->cuts[64 * word + bit] =
                (rt_mask_cut){feature, example_rows[low], example_rows[low + 1], missing_right};
            for (int code = missing_right; code <= low; code++)
                left_bits_by_code[code] |= UINT64_C(1) << bit;
        }
    for (int64_t row = 0; row < row_count; row++)
        masks->left_bits[row * masks->word_count + word] |=
            left_bits_by_code[codes[row * code_stride]];
}

rt_split_masks rt_split_masks_create(const rt_feature_ranks *features, const int32_t *codes,
                                     int64_t row_count, int64_t feature_count, rt_arena *arena)
{
    rt_split_masks masks = {.word_indices = RT_NEW_ZERO(arena, int32_t, feature_count),
                            .feature_bits = RT_NEW_ZERO(arena, uint64_t, feature_count)};
    int used_bit_count = 64;
    for (int64_t feature = 0; feature < feature_count && !arena->failed; feature++) {
        int cut_count = count_cuts(&features[feature]);
        if (cut_count < 1 || cut_count > 63)
            continue;
        if (used_bit_count + cut_count > 64) {
            masks.word_count++;
            used_bit_count = 0;
        }
        masks.word_indices[feature] = (int32_t)masks.word_count - 1;
        masks.feature_bits[feature] = ((UINT64_C(1) << cut_count) - 1) << used_bit_count;
        used_bit_count += cut_count;
    }
    if (masks.word_count == 0 || masks.word_count > MAX_WORD_COUNT)
        return (rt_split_masks){};
    masks.left_bits =
        RT_NEW_ZERO(arena, uint64_t, (row_count * masks.word_count + RT_MASK_PADDING));
    masks.cuts = RT_NEW_ZERO(arena, rt_mask_cut, 64 * masks.word_count);
    for (int32_t feature = 0; feature < feature_count && !arena->failed; feature++)
        if (masks.feature_bits[feature])
            encode_feature(&masks, feature, &features[feature], codes + feature, feature_count,
                           row_count);
    return masks;
}
