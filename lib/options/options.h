/* Typed access to the option table. Other layers read options through the structs of the *_params.h
 * headers. Every getter accepts nullptr options. */
#ifndef RT_OPTIONS_OPTIONS_H
#define RT_OPTIONS_OPTIONS_H

#include "base/arena.h"
#include "base/parallel.h"

typedef enum rt_key : int32_t {
#define INT(id, ...) RT_KEY_##id,
#define DOUBLE INT
#define STRING INT
#define DOUBLES INT
#include "options/option_table.def"
#undef INT
#undef DOUBLE
#undef STRING
#undef DOUBLES
    RT_KEY_COUNT
} rt_key;

typedef enum rt_key_type : uint8_t {
    RT_TYPE_INT,
    RT_TYPE_DOUBLE,
    RT_TYPE_STRING,
    RT_TYPE_DOUBLES
} rt_key_type;

typedef struct rt_key_info {
    const char *name, *default_text, *range_text, *scope, *help;
    rt_key_type type;
    int64_t int_default, int_min, int_max;
    double double_default, double_min, double_max;
} rt_key_info;

extern const rt_key_info rt_keys[RT_KEY_COUNT];

/* The caller's functions. Each is cast back to its public type where it is called. */
typedef enum rt_callback_id : uint8_t {
    RT_CALLBACK_PROGRESS,
    RT_CALLBACK_SCORE,
    RT_CALLBACK_JACOBIAN,
    RT_CALLBACK_NUISANCE,
    RT_CALLBACK_COUNT
} rt_callback_id;

typedef struct rt_callback {
    void (*function)(void);
    void *context;
} rt_callback;

typedef struct rt_option_value {
    bool set;
    int64_t integer; /* also the length of a list */
    double real;
    void *memory; /* text or list */
} rt_option_value;

/* A plain struct copy is a view that borrows the text and lists: change it only with
 * rt_option_put_* and never free it. */
struct rtree_options {
    rt_option_value values[RT_KEY_COUNT];
    rt_callback callbacks[RT_CALLBACK_COUNT];
};

static inline bool rt_option_is_set(const rtree_options *options, rt_key key)
{
    return options && options->values[key].set;
}

static inline int64_t rt_option_get_int_or(const rtree_options *options, rt_key key,
                                           int64_t fallback)
{
    return options && options->values[key].set ? options->values[key].integer : fallback;
}

static inline double rt_option_get_double_or(const rtree_options *options, rt_key key,
                                             double fallback)
{
    return rt_option_is_set(options, key) ? options->values[key].real : fallback;
}

static inline int64_t rt_option_get_int(const rtree_options *options, rt_key key)
{
    return rt_option_get_int_or(options, key, rt_keys[key].int_default);
}

static inline double rt_option_get_double(const rtree_options *options, rt_key key)
{
    return rt_option_get_double_or(options, key, rt_keys[key].double_default);
}

static inline rt_callback rt_option_get_callback(const rtree_options *options, rt_callback_id id)
{
    return options ? options->callbacks[id] : (rt_callback){};
}

static inline rt_execution rt_get_execution(const rtree_options *options)
{
    rt_callback progress = rt_option_get_callback(options, RT_CALLBACK_PROGRESS);
    return (rt_execution){rt_option_get_int(options, RT_KEY_THREADS),
                          (rtree_progress_fn)progress.function, progress.context};
}

const char *rt_option_get_string(const rtree_options *options, rt_key key);
/* Whether a string option has this value. */
bool rt_option_equals(const rtree_options *options, rt_key key, const char *value);
/* nullptr, with a count of 0, if the list was not set. */
const double *rt_option_get_doubles(const rtree_options *options, rt_key key, int64_t *count);

/* A view of `options` with every key and callback that is set in `overrides` replacing its own. */
rtree_options rt_options_overlay(const rtree_options *options, const rtree_options *overrides);
/* Unchecked setters for a view. Text and lists are borrowed. */
void rt_option_set_int(rtree_options *view, rt_key key, int64_t value);
void rt_option_set_double(rtree_options *view, rt_key key, double value);
void rt_option_set_string(rtree_options *view, rt_key key, const char *value);
void rt_option_set_doubles(rtree_options *view, rt_key key, const double *values, int64_t count);
void rt_option_unset(rtree_options *view, rt_key key);

/* Copies the options into `arena` for a model, without those that only affect the execution of one
 * call (threads, max_memory, and the progress and nuisance callbacks). nullptr on failure. */
rtree_options *rt_options_copy_for_model(const rtree_options *options, rt_arena *arena);

/* Reads a list of feature indices into `arena`, and refuses one that is fractional, repeated or not
 * below `feature_count`. nullptr and 0 if the list was not set. */
[[nodiscard]] rtree_status rt_option_get_feature_indices(const rtree_options *options, rt_key key,
                                                         int64_t feature_count, rt_arena *arena,
                                                         int32_t **out, int64_t *count,
                                                         rtree_error *err);

/* Finds the key called `name`, or fails with the nearest name. */
[[nodiscard]] rtree_status rt_key_find(const char *name, rt_key *key, rtree_error *err);

#endif
