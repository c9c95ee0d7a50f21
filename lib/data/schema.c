#include "data/schema.h"

#include <string.h>

const char **rt_names_copy(const char *const *names, int64_t count, rt_arena *arena)
{
    const char **copies = names ? RT_NEW(arena, const char *, count) : nullptr;
    for (int64_t i = 0; copies && i < count; i++)
        copies[i] = rt_alloc_string(arena, names[i]);
    return copies;
}

rtree_schema rt_schema_copy(const rtree_schema *schema, rt_arena *arena)
{
    rtree_schema copy = *schema;
    copy.features = RT_NEW_COPY(arena, rt_feature_info, schema->features, schema->feature_count);
    for (int64_t j = 0; copy.features && j < copy.feature_count; j++) {
        rt_feature_info *feature = &copy.features[j];
        feature->name = rt_alloc_string(arena, feature->name);
        feature->level_names =
            rt_names_copy(feature->level_names, rt_feature_count_levels(feature), arena);
    }
    for (rt_role_info *role = copy.roles; role < copy.roles + RT_NAMED_ROLE_COUNT; role++) {
        role->names = rt_names_copy(role->names, role->name_count, arena);
        role->labels = rt_names_copy(role->labels, role->label_count, arena);
    }
    return copy;
}

rt_identifier rt_format_identifier(const char *name, int64_t index)
{
    rt_identifier identifier;
    constexpr int MAX_LENGTH = sizeof identifier.text - sizeof "\"...\"";
    if (!name) {
        (void)snprintf(identifier.text, sizeof identifier.text, "%" PRId64, index);
        return identifier;
    }
    int length = (int)rt_min((int64_t)strlen(name), MAX_LENGTH);
    /* Truncates at the start of a UTF-8 character. */
    while (length > 0 && (name[length] & 0xc0) == 0x80)
        length--;
    (void)snprintf(identifier.text, sizeof identifier.text, "\"%.*s%s\"", length, name,
                   name[length] ? "..." : "");
    return identifier;
}

int64_t rtree_schema_columns(const rtree_schema *schema)
{
    return schema ? schema->feature_count : 0;
}

static rt_feature_info get_feature_info(const rtree_schema *schema, int64_t column)
{
    bool is_in_range = column >= 0 && column < rtree_schema_columns(schema);
    return is_in_range ? schema->features[column] : (rt_feature_info){};
}

const char *rtree_schema_column_name(const rtree_schema *schema, int64_t column)
{
    return get_feature_info(schema, column).name;
}

int64_t rtree_schema_levels(const rtree_schema *schema, int64_t column)
{
    rt_feature_info info = get_feature_info(schema, column);
    return rt_feature_count_levels(&info);
}

rtree_column_kind rtree_schema_get_column_kind(const rtree_schema *schema, int64_t column)
{
    return get_feature_info(schema, column).kind;
}

const char *rtree_schema_level_name(const rtree_schema *schema, int64_t column, int64_t level)
{
    rt_feature_info info = get_feature_info(schema, column);
    return info.level_names && level >= 0 && level < rt_feature_count_levels(&info)
               ? info.level_names[level]
               : nullptr;
}
