/* The public options handle: checked setters and getters. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "options/keys.h"

[[nodiscard]] static rtree_status find_key_to_set(const rtree_options *options, const char *name,
                                                  rt_key *key, rtree_error *err)
{
    RT_REQUIRE(options);
    return rt_key_find(name, key, err);
}

[[nodiscard]] static rtree_status set_type_error(rt_key key, rtree_error *err)
{
    return rt_set_error(err, RTREE_INVALID_OPTION, "option %s has the type %s", rt_keys[key].name,
                        rtree_key_describe(key, "type"));
}

[[nodiscard]] static rtree_status check_double_range(rt_key key, double value, rtree_error *err)
{
    const rt_key_info *info = &rt_keys[key];
    if (value >= info->double_min && value <= info->double_max)
        return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_OPTION, "option %s is %g, but must be from %g to %g",
                        info->name, value, info->double_min, info->double_max);
}

/* Replaces the text or list of a key with a copy of `size` bytes. */
[[nodiscard]] static rtree_status store_copy(rtree_options *options, rt_key key, const void *bytes,
                                             size_t size, int64_t count, rtree_error *err)
{
    void *copy = malloc(size);
    if (!copy)
        return rt_set_out_of_memory(err);
    memcpy(copy, bytes, size);
    free(options->values[key].memory);
    options->values[key] = (rt_option_value){.set = true, .integer = count, .memory = copy};
    return RTREE_OK;
}

rtree_status rtree_options_create(rtree_options **out, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rtree_options_copy(nullptr, out, err);
}

rtree_status rtree_options_copy(const rtree_options *options, rtree_options **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rtree_options *copy = malloc(sizeof *copy);
    if (!copy)
        return rt_set_out_of_memory(err);
    *copy = rt_options_overlay(options, nullptr);
    rtree_status status = RTREE_OK;
    for (rt_key key = 0; key < RT_KEY_COUNT; key++) {
        rt_option_value value = copy->values[key];
        copy->values[key].memory = nullptr;
        if (!value.memory || status != RTREE_OK)
            continue;
        size_t size = rt_keys[key].type == RT_TYPE_STRING ? strlen(value.memory) + 1
                                                          : (size_t)value.integer * sizeof(double);
        status = store_copy(copy, key, value.memory, size, value.integer, err);
    }
    if (status == RTREE_OK)
        *out = copy;
    else
        rtree_options_free(copy);
    return status;
}

rtree_status rtree_options_set_int(rtree_options *options, const char *key, int64_t value,
                                   rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_key id = 0;
    RT_TRY(find_key_to_set(options, key, &id, err));
    const rt_key_info *info = &rt_keys[id];
    if (info->type != RT_TYPE_INT)
        return rtree_options_set_double(options, key, (double)value, err);
    if (value < info->int_min || value > info->int_max)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "option %s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
                            key, value, info->int_min, info->int_max);
    rt_option_set_int(options, id, value);
    return RTREE_OK;
}

rtree_status rtree_options_set_double(rtree_options *options, const char *key, double value,
                                      rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_key id = 0;
    RT_TRY(find_key_to_set(options, key, &id, err));
    if (rt_keys[id].type != RT_TYPE_DOUBLE)
        return rtree_options_set_doubles(options, key, &value, 1, err);
    RT_TRY(check_double_range(id, value, err));
    rt_option_set_double(options, id, value);
    return RTREE_OK;
}

rtree_status rtree_options_set_string(rtree_options *options, const char *key, const char *value,
                                      rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_key id = 0;
    RT_TRY(find_key_to_set(options, key, &id, err));
    RT_REQUIRE(value);
    const char *unset_value = rt_key_get_unset_value(id);
    if (unset_value && strcmp(value, unset_value) == 0) {
        free(options->values[id].memory);
        rt_option_unset(options, id);
        return RTREE_OK;
    }
    if (rt_keys[id].type != RT_TYPE_STRING)
        return set_type_error(id, err);
    const char *choices = rt_keys[id].range_text;
    if (*choices && !rt_list_contains(choices, value))
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "option %s is \"%.40s\", but must be one of: %s", key, value, choices);
    return store_copy(options, id, value, strlen(value) + 1, 0, err);
}

rtree_status rtree_options_set_doubles(rtree_options *options, const char *key,
                                       const double *values, int64_t count, rtree_error *err)
{
    RT_BEGIN_CALL();
    constexpr int MAX_LIST_LENGTH = 1 << 24;
    rt_key id = 0;
    RT_TRY(find_key_to_set(options, key, &id, err));
    if (rt_keys[id].type != RT_TYPE_DOUBLES)
        return set_type_error(id, err);
    if (count < 1 || count > MAX_LIST_LENGTH)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "option %s requires 1 to %d values, got %" PRId64, key, MAX_LIST_LENGTH,
                            count);
    RT_REQUIRE(values);
    for (int64_t i = 0; i < count; i++)
        RT_TRY(check_double_range(id, values[i], err));
    return store_copy(options, id, values, (size_t)count * sizeof *values, count, err);
}

rtree_status rtree_options_set_progress(rtree_options *options, rtree_progress_fn progress,
                                        void *context, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(options);
    options->callbacks[RT_CALLBACK_PROGRESS] = (rt_callback){(void (*)(void))progress, context};
    return RTREE_OK;
}

int32_t rtree_options_is_set(const rtree_options *options, const char *key)
{
    rt_key id = 0;
    return rt_key_find(key, &id, nullptr) == RTREE_OK && rt_option_is_set(options, id);
}

[[nodiscard]] static rtree_status find_key_to_get(const char *name, rt_key_type type,
                                                  const void *value, rt_key *key, rtree_error *err)
{
    RT_REQUIRE(value);
    RT_TRY(rt_key_find(name, key, err));
    return rt_keys[*key].type == type ? RTREE_OK : set_type_error(*key, err);
}

rtree_status rtree_options_get_int(const rtree_options *options, const char *key, int64_t *value,
                                   rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_key id = 0;
    RT_TRY(find_key_to_get(key, RT_TYPE_INT, value, &id, err));
    *value = rt_option_get_int(options, id);
    return RTREE_OK;
}

rtree_status rtree_options_get_double(const rtree_options *options, const char *key, double *value,
                                      rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_key id = 0;
    RT_TRY(find_key_to_get(key, RT_TYPE_DOUBLE, value, &id, err));
    *value = rt_option_get_double(options, id);
    return RTREE_OK;
}

rtree_status rtree_options_get_string(const rtree_options *options, const char *key,
                                      const char **value, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_key id = 0;
    RT_TRY(find_key_to_get(key, RT_TYPE_STRING, value, &id, err));
    *value = rt_option_get_string(options, id);
    return RTREE_OK;
}

rtree_status rtree_options_get_doubles(const rtree_options *options, const char *key,
                                       const double **values, int64_t *count, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_key id = 0;
    RT_TRY(find_key_to_get(key, RT_TYPE_DOUBLES, values, &id, err));
    RT_REQUIRE(count);
    *values = rt_option_get_doubles(options, id, count);
    return RTREE_OK;
}

void rtree_options_free(rtree_options *options)
{
    for (int key = 0; options && key < RT_KEY_COUNT; key++)
        free(options->values[key].memory);
    free(options);
}
