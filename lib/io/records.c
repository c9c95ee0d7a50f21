/* The two records that every stored model has: its options and its schema. */
#include <math.h>
#include <string.h>

#include "data/matrix.h"
#include "io/serialization.h"

/* The stored key whose name comes next after `previous`, or RT_KEY_COUNT. Ordering by name keeps
 * the bytes of a model independent of the order of the option table. */
static rt_key find_next_key(const rtree_options *options, const char *previous)
{
    rt_key next = RT_KEY_COUNT;
    for (rt_key key = 0; key < RT_KEY_COUNT; key++) {
        if (!rt_option_is_set(options, key) || strcmp(rt_keys[key].name, previous) <= 0)
            continue;
        if (rt_keys[key].type == RT_TYPE_DOUBLES && options->values[key].integer == 0)
            continue;
        if (next == RT_KEY_COUNT || strcmp(rt_keys[key].name, rt_keys[next].name) < 0)
            next = key;
    }
    return next;
}

void rt_write_options(rtree_buffer *out, const rtree_options *options)
{
    for (rt_key key = find_next_key(options, ""); key < RT_KEY_COUNT;
         key = find_next_key(options, rt_keys[key].name)) {
        const rt_option_value *value = &options->values[key];
        rt_write_string(out, rt_keys[key].name);
        rt_write_count(out, rt_keys[key].type);
        switch (rt_keys[key].type) {
        case RT_TYPE_INT:
            rt_write_uint64(out, (uint64_t)value->integer);
            break;
        case RT_TYPE_DOUBLE:
            rt_write_double(out, value->real);
            break;
        case RT_TYPE_STRING:
            rt_write_string(out, value->memory);
            break;
        case RT_TYPE_DOUBLES:
            rt_write_count(out, value->integer);
            rt_write_doubles(out, value->memory, value->integer);
            break;
        }
    }
    rt_write_string(out, nullptr);
}

/* Passes one stored value to the setter that a caller would use. */
[[nodiscard]] static rtree_status read_option(rt_reader *in, rtree_options *options,
                                              const char *name, rtree_error *cause)
{
    int64_t type = rt_read_count(in, RT_TYPE_INT, RT_TYPE_DOUBLES, "option type");
    if (type == RT_TYPE_INT)
        return rtree_options_set_int(options, name, (int64_t)rt_read_uint64(in), cause);
    if (type == RT_TYPE_DOUBLE)
        return rtree_options_set_double(options, name, rt_read_double(in), cause);
    if (type == RT_TYPE_STRING)
        return rtree_options_set_string(options, name, rt_read_string(in), cause);
    int64_t count = rt_read_count(in, 1, INT64_MAX, name);
    return rtree_options_set_doubles(options, name, rt_read_doubles(in, count, name), count, cause);
}

[[nodiscard]] static rtree_status read_all_options(rt_reader *in, rtree_options *options,
                                                   rtree_error *cause)
{
    const char *previous = "";
    for (const char *name = rt_read_string(in); name; name = rt_read_string(in)) {
        if (!rt_reader_require(in, strcmp(previous, name) < 0, "order of options"))
            break;
        RT_TRY(read_option(in, options, name, cause));
        previous = name;
    }
    return RTREE_OK;
}

rtree_options *rt_read_options(rt_reader *in)
{
    rt_arena *model_arena = in->arena, scratch = {};
    rtree_options *options = nullptr, *copy = nullptr;
    rtree_error cause;
    in->arena = &scratch;
    rtree_status status = rtree_options_create(&options, &cause);
    if (status == RTREE_OK)
        status = read_all_options(in, options, &cause);
    in->arena = model_arena;
    if (in->status == RTREE_OK && status == RTREE_OK)
        copy = rt_options_copy_for_model(options, model_arena);
    if (in->status == RTREE_OK && !copy)
        in->status =
            status == RTREE_OK || status == RTREE_OUT_OF_MEMORY
                ? rt_set_out_of_memory(in->err)
                : rt_set_error(in->err, RTREE_INVALID_MODEL,
                               "the model is corrupt or from a newer rtree: %.200s", cause.message);
    rtree_options_free(options);
    rt_arena_free(&scratch);
    return copy;
}

static void write_strings(rtree_buffer *out, const char *const *strings, int64_t count)
{
    for (int64_t i = 0; strings && i < count; i++)
        rt_write_string(out, strings[i]);
}

void rt_write_schema(rtree_buffer *out, const rtree_schema *schema)
{
    rt_write_count(out, schema->feature_count);
    for (int64_t j = 0; j < schema->feature_count; j++) {
        const rt_feature_info *feature = &schema->features[j];
        int64_t level_count = rt_feature_count_levels(feature);
        rt_write_string(out, feature->name);
        rt_write_count(out, 2 * level_count + (feature->level_names != nullptr));
        write_strings(out, feature->level_names, level_count);
        rt_write_count(out, feature->kind);
        rt_write_count(out, feature->threshold_tolerance > 0);
        if (feature->threshold_tolerance > 0)
            rt_write_double(out, feature->threshold_tolerance);
    }
    for (int i = 0; i < RT_NAMED_ROLE_COUNT; i++) {
        const rt_role_info *role = &schema->roles[i];
        rt_write_count(out, role->name_count);
        write_strings(out, role->names, role->name_count);
        rt_write_count(out, role->label_count);
        write_strings(out, role->labels, role->label_count);
        rt_write_count(out, role->label_type);
    }
}

/* Reads `count` strings, none of which may be absent. Returns nullptr if `count` is 0. */
static const char **read_strings(rt_reader *in, int64_t count, const char *field_name)
{
    const char **strings =
        count > 0 ? rt_reader_allocate(in, count, sizeof(char *), 1, field_name) : nullptr;
    for (int64_t i = 0; strings && i < count; i++) {
        strings[i] = rt_read_string(in);
        rt_reader_require(in, strings[i] != nullptr, field_name);
    }
    return strings;
}

static rt_feature_info read_feature_info(rt_reader *in)
{
    rt_feature_info feature = {.name = rt_read_string(in)};
    int64_t header = rt_read_count(in, 0, 2 * RT_MAX_LEVELS + 1, "number of levels");
    int32_t level_count = (int32_t)(header / 2);
    if (header % 2)
        feature.level_names = read_strings(in, level_count, "level name");
    rtree_column_kind kind = level_count > 0 ? RTREE_COLUMN_CATEGORICAL : RTREE_COLUMN_UNKNOWN;
    if (in->format_version >= 2)
        kind = (rtree_column_kind)rt_read_count(in, RTREE_COLUMN_UNKNOWN, RTREE_COLUMN_DURATION,
                                                "column kind");
    if (in->format_version >= 2 && rt_read_count(in, 0, 1, "threshold tolerance"))
        feature.threshold_tolerance = rt_read_double(in);
    rt_reader_require(in, isfinite(feature.threshold_tolerance) && feature.threshold_tolerance >= 0,
                      "threshold tolerance");
    rt_reader_require(in, rt_column_kind_has_levels(kind) == (level_count > 0), "column kind");
    rt_feature_set_kind(&feature, kind, level_count);
    return feature;
}

static rt_role_info read_role_info(rt_reader *in)
{
    rt_role_info role = {.name_count = rt_read_count(in, 0, RT_MAX_FEATURES, "role name count")};
    role.names = read_strings(in, role.name_count, "role name");
    role.label_count = rt_read_count(in, 0, RT_MAX_LEVELS, "label count");
    role.labels = read_strings(in, role.label_count, "label");
    role.label_type =
        (rtree_label_type)rt_read_count(in, RTREE_LABEL_TEXT, RTREE_LABEL_BOOLEAN, "label type");
    return role;
}

rtree_schema rt_read_schema(rt_reader *in)
{
    rtree_schema schema = {.feature_count =
                               rt_read_count(in, 1, RT_MAX_FEATURES, "number of columns")};
    schema.features = rt_reader_allocate(in, schema.feature_count, sizeof(rt_feature_info), 2,
                                         "number of columns");
    for (int64_t j = 0; schema.features && j < schema.feature_count; j++)
        schema.features[j] = read_feature_info(in);
    for (int i = 0; in->format_version >= 2 && i < RT_NAMED_ROLE_COUNT; i++)
        schema.roles[i] = read_role_info(in);
    return in->status == RTREE_OK ? schema : (rtree_schema){};
}
