#include "tree/structure_codec.h"

#include <string.h>

/* A serialized split is feature << FLAG_BITS with these flags, then its threshold or its levels.
 * Preorder and the flags determine the children. */
static constexpr int LEFT_IS_LEAF = 1;
static constexpr int RIGHT_IS_LEAF = 2;
static constexpr int MISSING_RIGHT = 4;
static constexpr int FLAG_BITS = 3;

/* An index into a dictionary of at most this many thresholds takes one byte. */
static constexpr int32_t MAX_BYTE_ENTRIES = 256;

/* Returns the size of the bitmap that stores level_count of `entries`, or 0 if a list is used. */
static int32_t get_bitmap_size(const rt_feature_entries *entries, int32_t level_count)
{
    int32_t byte_count = (entries->count + 7) / 8;
    return level_count > byte_count ? byte_count : 0;
}

static void write_indexed_rule(rtree_buffer *buffer, const rt_feature_entries *entries,
                               const rt_tree_structure *structure, const rt_split *split)
{
    if (!split->categorical) {
        int32_t index = rt_find_entry(entries, split->threshold);
        if (entries->count <= MAX_BYTE_ENTRIES)
            rt_buffer_append(buffer, &(uint8_t){(uint8_t)index}, 1);
        else
            rt_write_count(buffer, index);
        return;
    }
    rt_write_count(buffer, split->levels.count);
    int32_t bitmap_size = get_bitmap_size(entries, split->levels.count);
    uint8_t *bitmap = bitmap_size > 0 ? rt_buffer_extend(buffer, bitmap_size) : nullptr;
    if (bitmap)
        memset(bitmap, 0, (size_t)bitmap_size);
    for (int32_t k = 0, previous = -1; k < split->levels.count; k++) {
        int32_t index = rt_find_entry(entries, structure->levels[split->levels.first + k]);
        if (bitmap)
            bitmap[index / 8] |= (uint8_t)(1U << index % 8);
        else
            rt_write_count(buffer, index - previous - 1);
        previous = index;
    }
}

void rt_write_tree_structure(rtree_buffer *buffer, const rt_tree_structure *structure)
{
    rt_write_indexed_tree_structure(buffer, nullptr, structure);
}

void rt_write_indexed_tree_structure(rtree_buffer *buffer, const rt_split_dictionary *dictionary,
                                     const rt_tree_structure *structure)
{
    rt_write_count(buffer, structure->split_count);
    rt_write_count(buffer, structure->level_count);
    for (int32_t i = 0; i < structure->split_count; i++) {
        const rt_split *split = &structure->splits[i];
        rt_write_count(buffer, split->feature << FLAG_BITS | (split->child[0] < 0) * LEFT_IS_LEAF |
                                   (split->child[1] < 0) * RIGHT_IS_LEAF |
                                   split->missing_right * MISSING_RIGHT);
        if (dictionary) {
            write_indexed_rule(buffer, &dictionary->features[split->feature], structure, split);
            continue;
        }
        if (!split->categorical) {
            rt_write_double(buffer, split->threshold);
            continue;
        }
        rt_write_count(buffer, split->levels.count);
        for (int32_t k = 0; k < split->levels.count; k++)
            rt_write_count(buffer, structure->levels[split->levels.first + k]);
    }
}

static double read_indexed_threshold(rt_reader *reader, const rt_feature_entries *entries)
{
    int64_t index = 0;
    if (entries->count <= MAX_BYTE_ENTRIES) {
        const unsigned char *byte = rt_read_bytes(reader, 1, 1, "split threshold");
        index = byte ? *byte : 0;
    } else {
        index = rt_read_count(reader, 0, INT32_MAX, "split threshold");
    }
    return rt_reader_require(reader, index < entries->count, "split threshold")
               ? entries->values[index]
               : 0;
}

/* Reads level_count > 0 levels. */
static void read_indexed_levels(rt_reader *reader, const rt_feature_entries *entries,
                                int32_t level_count, int32_t *levels)
{
    int32_t bitmap_size = get_bitmap_size(entries, level_count), count = 0;
    if (bitmap_size == 0) {
        for (int64_t index = -1; count < level_count; count++) {
            index += 1 + rt_read_count(reader, 0, entries->count - index - 2, "split level");
            if (reader->status != RTREE_OK)
                return;
            levels[count] = (int32_t)entries->values[index];
        }
        return;
    }
    const unsigned char *bitmap = rt_read_bytes(reader, bitmap_size, 1, "split level");
    for (int32_t byte = 0; bitmap && byte < bitmap_size; byte++)
        for (unsigned bits = bitmap[byte]; bits; bits &= bits - 1) {
            int32_t index = 8 * byte + __builtin_ctz(bits);
            if (!rt_reader_require(reader, index < entries->count && count < level_count,
                                   "split level"))
                return;
            levels[count++] = (int32_t)entries->values[index];
        }
    rt_reader_require(reader, count == level_count, "split level count");
}

static void read_split(rt_reader *reader, const rtree_schema *schema,
                       const rt_split_dictionary *dictionary, rt_tree_structure *structure,
                       rt_split *split, int32_t *read_level_count)
{
    int64_t header =
        rt_read_count(reader, 0, (schema->feature_count << FLAG_BITS) - 1, "split feature index");
    split->feature = (int32_t)(header >> FLAG_BITS);
    split->missing_right = header & MISSING_RIGHT;
    split->child[0] = header & LEFT_IS_LEAF ? -1 : 0;
    split->child[1] = header & RIGHT_IS_LEAF ? -1 : 0;
    int32_t feature_level_count = schema->features[split->feature].level_count;
    split->categorical = feature_level_count > 0;
    const rt_feature_entries *entries =
        dictionary ? &dictionary->features[split->feature] : nullptr;
    if (!split->categorical) {
        split->threshold =
            entries ? read_indexed_threshold(reader, entries) : rt_read_double(reader);
        rt_reader_require(reader, !isnan(split->threshold), "split threshold");
        return;
    }
    split->levels.first = *read_level_count;
    split->levels.count = (int32_t)rt_read_count(
        reader, 0, structure->level_count - *read_level_count, "split level count");
    if (entries && split->levels.count > 0) {
        read_indexed_levels(reader, entries, split->levels.count,
                            structure->levels + *read_level_count);
        *read_level_count += split->levels.count;
        return;
    }
    for (int32_t k = 0, min_level = 0; k < split->levels.count && structure->levels; k++) {
        min_level = structure->levels[(*read_level_count)++] =
            (int32_t)rt_read_count(reader, min_level, feature_level_count - 1, "split level");
        min_level++;
    }
}

void rt_read_tree_structure(rt_reader *reader, const rtree_schema *schema,
                            rt_tree_structure *structure)
{
    rt_read_indexed_tree_structure(reader, schema, nullptr, structure);
}

void rt_read_indexed_tree_structure(rt_reader *reader, const rtree_schema *schema,
                                    const rt_split_dictionary *dictionary,
                                    rt_tree_structure *structure)
{
    int32_t split_count = structure->split_count =
        (int32_t)rt_read_count(reader, 0, RT_MAX_ROWS, "tree split count");
    structure->level_count = (int32_t)rt_read_count(reader, 0, INT32_MAX, "tree level count");
    rt_split *splits = structure->splits =
        rt_reader_allocate(reader, split_count, sizeof *splits, 2, "tree split count");
    /* One byte of a bitmap holds up to 8 levels. */
    int64_t levels_per_byte = dictionary ? 8 : 1;
    structure->levels =
        structure->level_count > 0
            ? rt_reader_allocate(reader,
                                 (structure->level_count + levels_per_byte - 1) / levels_per_byte,
                                 (size_t)levels_per_byte * sizeof(int32_t), 1, "tree level count")
            : nullptr;
    /* The splits whose right child has not been read form a linked stack. In each, child[1] is 1 +
     * the index of the next split in the stack, complemented if the right child is a leaf. */
    int32_t stack_top = -1, leaf_count = 0, read_level_count = 0;
    bool expects_split = split_count > 0;
    for (int32_t i = 0;
         i < split_count && rt_reader_require(reader, expects_split, "tree structure"); i++) {
        read_split(reader, schema, dictionary, structure, &splits[i], &read_level_count);
        splits[i].child[1] ^= stack_top + 1;
        stack_top = i;
        expects_split = splits[i].child[0] == 0;
        splits[i].child[0] = expects_split ? i + 1 : ~leaf_count++;
        while (!expects_split && stack_top >= 0) {
            int32_t *right = &splits[stack_top].child[1];
            expects_split = *right >= 0;
            stack_top = (expects_split ? *right : ~*right) - 1;
            *right = expects_split ? i + 1 : ~leaf_count++;
        }
    }
    rt_reader_require(reader, !expects_split && read_level_count == structure->level_count,
                      "tree structure");
}
