/* The names and labels of roles, and their transfer from a model to new data. */
#include <math.h>
#include <string.h>

#include "data/data.h"

static_assert(RT_ROLE_INSTRUMENT + 1 == RT_NAMED_ROLE_COUNT);

/* Finds the role called `name`, and fails unless it accepts names and is set in `data`. */
[[nodiscard]] static rtree_status find_named_role(const rtree_data *data, const char *name,
                                                  rt_role_id *role, rtree_error *err)
{
    RT_REQUIRE(data);
    RT_TRY(rt_role_find(name, role, err));
    if (*role >= RT_NAMED_ROLE_COUNT)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "role is \"%s\", but must be outcome, treatment or instrument", name);
    return rt_data_require(data, *role, "setting names or labels", err);
}

/* Copies `count` strings into the arena of `role`, which rtree_data_set frees with its values.
 * Leaves `*copies` unchanged on failure. */
[[nodiscard]] static rtree_status store_strings(rtree_data *data, rt_role_id role,
                                                const char *const *strings, int64_t count,
                                                const char ***copies, rtree_error *err)
{
    for (int64_t i = 0; i < count; i++)
        if (!strings[i])
            return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                                "name or label %" PRId64 " of %s is NULL", i,
                                rt_role_get_name(role));
    rt_arena arena = {};
    const char **result = rt_names_copy(strings, count, &arena);
    if (arena.failed) {
        rt_arena_free(&arena);
        return rt_set_out_of_memory(err);
    }
    rt_arena_adopt(&data->role_arenas[role], &arena);
    *copies = result;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_codes(const rtree_data *data, rt_role_id role,
                                              int64_t label_count, rtree_error *err)
{
    const char *name = rt_role_get_name(role);
    if (label_count < 1 || label_count > RT_MAX_LEVELS)
        return rt_set_error(err, label_count < 1 ? RTREE_INVALID_ARGUMENT : RTREE_LIMIT_EXCEEDED,
                            "%s has %" PRId64 " labels, but must have 1 to %d", name, label_count,
                            RT_MAX_LEVELS);
    if (data->roles[role].column_count != 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "%s has %" PRId64 " columns, but labels require 1 column of codes",
                            name, data->roles[role].column_count);
    for (int64_t row = 0; row < data->x.rows; row++) {
        double code = data->roles[role].values[row];
        if (code < 0 || code >= (double)label_count || code != floor(code))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "%s in row %" PRId64
                                " is %g, but the codes of its labels are 0 to %" PRId64,
                                name, row, code, label_count - 1);
    }
    return RTREE_OK;
}

rtree_status rtree_data_set_role_labels(rtree_data *data, const char *role,
                                        const char *const *labels, int64_t count,
                                        rtree_label_type type, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_role_id id = 0;
    RT_TRY(find_named_role(data, role, &id, err));
    RT_REQUIRE(labels);
    if (type < RTREE_LABEL_TEXT || type > RTREE_LABEL_BOOLEAN)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "type is %d, but must be an RTREE_LABEL_ constant", type);
    RT_TRY(check_codes(data, id, count, err));
    rt_role_info *info = &data->schema.roles[id];
    RT_TRY(store_strings(data, id, labels, count, &info->labels, err));
    info->label_count = count;
    info->label_type = type;
    return RTREE_OK;
}

rtree_status rtree_data_set_role_names(rtree_data *data, const char *role, const char *const *names,
                                       int64_t count, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_role_id id = 0;
    RT_TRY(find_named_role(data, role, &id, err));
    RT_REQUIRE(names);
    if (count != data->roles[id].column_count)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "count is %" PRId64 ", but %s has %" PRId64 " columns", count, role,
                            data->roles[id].column_count);
    rt_role_info *info = &data->schema.roles[id];
    RT_TRY(store_strings(data, id, names, count, &info->names, err));
    info->name_count = count;
    return RTREE_OK;
}

/* Returns an empty record if `schema` is nullptr or `name` is not a role that accepts names. */
static const rt_role_info *get_role_info(const rtree_schema *schema, const char *name)
{
    static const rt_role_info empty = {};
    rt_role_id role = 0;
    bool is_found = schema && rt_role_find(name, &role, nullptr) == RTREE_OK;
    return is_found && role < RT_NAMED_ROLE_COUNT ? &schema->roles[role] : &empty;
}

int64_t rtree_schema_get_label_count(const rtree_schema *schema, const char *role)
{
    return get_role_info(schema, role)->label_count;
}

const char *rtree_schema_get_label(const rtree_schema *schema, const char *role, int64_t code)
{
    return rt_role_info_get_label(get_role_info(schema, role), code);
}

rtree_label_type rtree_schema_get_label_type(const rtree_schema *schema, const char *role)
{
    return get_role_info(schema, role)->label_type;
}

const char *rtree_schema_get_role_name(const rtree_schema *schema, const char *role, int64_t column)
{
    return rt_role_info_get_name(get_role_info(schema, role), column);
}

static bool are_names_different(const char *a, const char *b)
{
    return a && b && strcmp(a, b) != 0;
}

/* A plain number is compatible with every kind that is split as a number. */
static bool are_features_compatible(const rt_feature_info *a, const rt_feature_info *b)
{
    if (a->level_count != b->level_count || are_names_different(a->name, b->name))
        return false;
    if (a->kind <= RTREE_COLUMN_NUMERIC || b->kind <= RTREE_COLUMN_NUMERIC)
        return true;
    if (a->kind != b->kind || a->ordered_level_count != b->ordered_level_count)
        return false;
    int32_t name_count = a->level_names && b->level_names ? rt_feature_count_levels(a) : 0;
    for (int32_t level = 0; level < name_count; level++)
        if (are_names_different(a->level_names[level], b->level_names[level]))
            return false;
    return true;
}

static void inherit_role_info(rtree_data *view, rt_role_id role, const rt_role_info *source)
{
    rt_role_info *info = &view->schema.roles[role];
    if (info->name_count == 0 && source->name_count == view->roles[role].column_count) {
        info->names = source->names;
        info->name_count = source->name_count;
    }
    if (info->label_count == 0 &&
        check_codes(view, role, source->label_count, nullptr) == RTREE_OK) {
        info->labels = source->labels;
        info->label_count = source->label_count;
        info->label_type = source->label_type;
    }
}

rtree_status rt_data_inherit_schema(rtree_data *view, const rtree_schema *source, rt_arena *arena,
                                    rtree_error *err)
{
    rt_feature_info *features =
        RT_NEW_COPY(arena, rt_feature_info, source->features, source->feature_count);
    if (!features)
        return rt_set_out_of_memory(err);
    for (int64_t j = 0; j < source->feature_count; j++) {
        const rt_feature_info *own = &view->schema.features[j];
        if (!are_features_compatible(&features[j], own))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "feature %s of data must have the same name and levels as in the "
                                "model, and the same kind",
                                rt_schema_identify_feature(source, j).text);
        if (!features[j].name)
            features[j].name = own->name;
        if (!features[j].level_names && features[j].kind == own->kind)
            features[j].level_names = own->level_names;
    }
    view->schema.features = features;
    for (rt_role_id role = 0; role < RT_NAMED_ROLE_COUNT; role++)
        inherit_role_info(view, role, &source->roles[role]);
    return RTREE_OK;
}
