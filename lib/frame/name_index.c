#include "frame/name_index.h"

#include <string.h>

#include "math/random.h"

struct rt_name_slot {
    const char *name; /* nullptr if the slot is empty */
    int64_t length;
    int32_t code;
};

static uint64_t hash_name(const char *name, int64_t length)
{
    uint64_t hash = (uint64_t)length, word = 0;
    for (; length >= 8; name += 8, length -= 8) {
        memcpy(&word, name, sizeof word);
        hash = rt_hash(hash, word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)name[length - 1];
    return rt_mix_bits(rt_hash(hash, word));
}

static struct rt_name_slot *find_slot(const rt_name_index *index, const char *name, int64_t length)
{
    for (uint64_t hash = hash_name(name, length);; hash++) {
        struct rt_name_slot *slot = &index->slots[hash & (uint64_t)(index->slot_count - 1)];
        if (!slot->name || (slot->length == length && !memcmp(slot->name, name, (size_t)length)))
            return slot;
    }
}

static bool grow_index(rt_name_index *index)
{
    const rt_name_index old = *index;
    int64_t slot_count = rt_max(64, 4 * old.slot_count);
    struct rt_name_slot *slots = RT_NEW_ZERO(&index->arena, struct rt_name_slot, slot_count);
    const char **names = RT_NEW(&index->arena, const char *, slot_count / 2);
    if (!slots || !names)
        return false;
    index->slots = slots;
    index->slot_count = slot_count;
    index->names = names;
    for (int64_t i = 0; i < old.slot_count; i++)
        if (old.slots[i].name) {
            *find_slot(index, old.slots[i].name, old.slots[i].length) = old.slots[i];
            names[old.slots[i].code] = old.slots[i].name;
        }
    return true;
}

int32_t rt_name_index_find(const rt_name_index *index, const char *name, int64_t length)
{
    const struct rt_name_slot *slot = index->slots ? find_slot(index, name, length) : nullptr;
    return slot && slot->name ? slot->code : -1;
}

int32_t rt_name_index_insert(rt_name_index *index, const char *name, int64_t length)
{
    int32_t code = rt_name_index_find(index, name, length);
    if (code >= 0)
        return code;
    if (2 * (int64_t)index->count == index->slot_count && !grow_index(index))
        return -1;
    char *copy = RT_NEW(&index->arena, char, length + 1);
    if (!copy)
        return -1;
    memcpy(copy, name, (size_t)length);
    copy[length] = '\0';
    *find_slot(index, name, length) = (struct rt_name_slot){copy, length, index->count};
    index->names[index->count] = copy;
    return index->count++;
}
