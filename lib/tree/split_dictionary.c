#include "tree/split_dictionary.h"

#include "base/sort.h"
#include "math/random.h"
#include "simd/simd.h"
#include "tree/structure.h"

/* An open-addressing hash set of (feature, value) pairs, at most half full. */
typedef struct entry_set {
    rt_arena arena;
    int64_t count, capacity; /* capacity is a power of 2 */
    struct entry {
        double value;
        int32_t feature;
        bool is_used;
    } *slots;
} entry_set;

static struct entry *find_slot(const entry_set *set, int32_t feature, double value)
{
    uint64_t hash = rt_mix_bits(rt_hash((uint64_t)feature, rt_get_sort_key(value)));
    for (;; hash++) {
        struct entry *slot = &set->slots[hash & (uint64_t)(set->capacity - 1)];
        if (!slot->is_used || (slot->feature == feature && slot->value == value))
            return slot;
    }
}

static void grow_set(entry_set *set)
{
    entry_set old = *set;
    set->capacity = rt_max(1024, 4 * old.capacity);
    set->slots = RT_NEW_ZERO(&set->arena, struct entry, set->capacity);
    for (int64_t i = 0; set->slots && i < old.capacity; i++)
        if (old.slots[i].is_used)
            *find_slot(set, old.slots[i].feature, old.slots[i].value) = old.slots[i];
}

static void insert_entry(entry_set *set, int32_t feature, double value)
{
    if (set->arena.failed)
        return;
    value += 0.0; /* -0 and +0 are the same threshold */
    struct entry *slot = find_slot(set, feature, value);
    if (slot->is_used)
        return;
    *slot = (struct entry){value, feature, true};
    if (2 * ++set->count > set->capacity)
        grow_set(set);
}

static void insert_tree(entry_set *set, const rt_tree_structure *structure)
{
    for (int32_t s = 0; s < structure->split_count; s++) {
        const rt_split *split = &structure->splits[s];
        if (!split->categorical)
            insert_entry(set, split->feature, split->threshold);
        for (int32_t k = 0; split->categorical && k < split->levels.count; k++)
            insert_entry(set, split->feature, structure->levels[split->levels.first + k]);
    }
}

/* Sorts the entries of `set` by value, and distributes them to their features in that order. */
static void fill_dictionary(entry_set *set, rt_split_dictionary dictionary, rt_arena *arena)
{
    double *values = RT_NEW(arena, double, set->count);
    double **ends = RT_NEW(&set->arena, double *, dictionary.feature_count);
    rt_sort_item *items = RT_NEW(&set->arena, rt_sort_item, 2 * set->count);
    if (!set->slots || !values || !ends || !items || !dictionary.features)
        return;
    for (int64_t i = 0, count = 0; i < set->capacity; i++)
        if (set->slots[i].is_used) {
            items[count++] = (rt_sort_item){rt_get_sort_key(set->slots[i].value), (int32_t)i};
            dictionary.features[set->slots[i].feature].count++;
        }
    rt_sort_items(items, items + set->count, set->count);
    for (int64_t j = 0; j < dictionary.feature_count; j++) {
        dictionary.features[j].values = ends[j] = values;
        values += dictionary.features[j].count;
    }
    for (int64_t i = 0; i < set->count; i++)
        *ends[set->slots[items[i].index].feature]++ = set->slots[items[i].index].value;
}

rt_split_dictionary rt_split_dictionary_create(const rtree_schema *schema,
                                               const rt_tree_structure *const *structures,
                                               int64_t tree_count, rt_arena *arena)
{
    rt_split_dictionary dictionary = {
        schema->feature_count, RT_NEW_ZERO(arena, rt_feature_entries, schema->feature_count)};
    for (int64_t j = 0; dictionary.features && j < schema->feature_count; j++)
        dictionary.features[j].is_categorical = schema->features[j].level_count > 0;
    entry_set set = {};
    grow_set(&set);
    for (int64_t tree = 0; tree < tree_count; tree++)
        insert_tree(&set, structures[tree]);
    fill_dictionary(&set, dictionary, arena);
    arena->failed |= set.arena.failed;
    rt_arena_free(&set.arena);
    return dictionary;
}

static void find_sparse_entry_bins(const rt_feature_entries *entries, rt_entry_range range,
                                   int64_t row_count, int32_t *bins)
{
    int32_t zero_bin = rt_find_entry_bin(entries, 0);
    for (int64_t row = 0; row < row_count; row++)
        bins[row] = zero_bin;
    for (int64_t entry = range.begin; entry < range.end; entry++)
        bins[rt_sparse_get_index(range.sparse, entry) - range.first_row] =
            rt_find_entry_bin(entries, rt_sparse_get_value(range.sparse, entry));
}

void rt_find_entry_bins(const rt_feature_entries *entries, const rt_feature_view *view,
                        int64_t feature, int32_t *bins)
{
    /* The binary searches that are interleaved, because each step waits for the previous one. */
    constexpr int SEARCH_COUNT = 8;
    const rt_feature_entries local = *entries;
    rt_entry_range range = rt_feature_view_find_entries(view, feature);
    if (range.sparse) {
        find_sparse_entry_bins(entries, range, view->row_count, bins);
        return;
    }
    int64_t row = 0;
    for (; row + SEARCH_COUNT <= view->row_count; row += SEARCH_COUNT) {
        double values[SEARCH_COUNT];
        int64_t indices[SEARCH_COUNT] = {};
        for (int i = 0; i < SEARCH_COUNT; i++)
            values[i] = rt_feature_view_get(view, row + i, feature);
        for (int64_t span = local.count + 1; span > 1; span -= span / 2)
            UNROLLED for (int i = 0; i < SEARCH_COUNT; i++) indices[i] +=
                span / 2 & -(int64_t)(local.values[indices[i] + span / 2 - 1] < values[i]);
        for (int i = 0; i < SEARCH_COUNT; i++)
            bins[row + i] = rt_convert_entry_to_bin(&local, (int32_t)indices[i], values[i]);
    }
    for (; row < view->row_count; row++)
        bins[row] = rt_find_entry_bin(&local, rt_feature_view_get(view, row, feature));
}

/* A level is stored as the number of levels between it and the previous entry. */
void rt_write_split_dictionary(rtree_buffer *buffer, const rt_split_dictionary *dictionary)
{
    for (int64_t j = 0; j < dictionary->feature_count; j++) {
        const rt_feature_entries *entries = &dictionary->features[j];
        rt_write_count(buffer, entries->count);
        for (int32_t i = 0; i < entries->count; i++) {
            double previous = i > 0 ? entries->values[i - 1] : -1;
            if (entries->is_categorical)
                rt_write_count(buffer, (int64_t)(entries->values[i] - previous) - 1);
            else
                rt_write_double(buffer, entries->values[i]);
        }
    }
}

static rt_feature_entries read_feature_entries(rt_reader *reader, int32_t level_count)
{
    int32_t count = (int32_t)rt_read_count(reader, 0, RT_MAX_ROWS, "dictionary size");
    double *values = count > 0 ? rt_reader_allocate(reader, count, sizeof *values,
                                                    level_count > 0 ? 1 : 8, "dictionary size")
                               : nullptr;
    for (int64_t i = 0, level = -1; i < count && reader->status == RTREE_OK; i++) {
        if (level_count > 0)
            level += 1 + rt_read_count(reader, 0, level_count - level - 2, "dictionary level");
        values[i] = level_count > 0 ? (double)level : rt_read_double(reader);
        rt_reader_require(reader, i > 0 ? values[i - 1] < values[i] : !isnan(values[i]),
                          "dictionary threshold");
    }
    return (rt_feature_entries){values, count, level_count > 0};
}

rt_split_dictionary rt_read_split_dictionary(rt_reader *reader, const rtree_schema *schema)
{
    rt_split_dictionary dictionary = {
        schema->feature_count, rt_reader_allocate(reader, schema->feature_count,
                                                  sizeof(rt_feature_entries), 1, "dictionary")};
    for (int64_t j = 0; j < schema->feature_count && reader->status == RTREE_OK; j++)
        dictionary.features[j] = read_feature_entries(reader, schema->features[j].level_count);
    return dictionary;
}
