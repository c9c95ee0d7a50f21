/* The option table, key lookup, and which fits each key affects. */
#include "options/keys.h"

#include <float.h>
#include <string.h>

const rt_key_info rt_keys[RT_KEY_COUNT] = {
#define INT(id, key, value, min, max, scope, help) \
    {key, #value, #min " to " #max, scope, help, RT_TYPE_INT, value, min, max, 0, 0, 0},
#define DOUBLE(id, key, value, min, max, scope, help) \
    {key, #value, #min " to " #max, scope, help, RT_TYPE_DOUBLE, 0, 0, 0, value, min, max},
#define STRING(id, key, value, choices, scope, help) \
    {key, value, choices, scope, help, RT_TYPE_STRING, 0, 0, 0, 0, 0, 0},
#define DOUBLES(id, key, value, min, max, scope, help) \
    {key, value, #min " to " #max, scope, help, RT_TYPE_DOUBLES, 0, 0, 0, 0, min, max},
#include "options/option_table.def"
};

static constexpr int MAX_KEY_LENGTH = 63;

/* Levenshtein distance; `key` has at most MAX_KEY_LENGTH characters, and `input` is truncated to
 * that. */
static int64_t compute_edit_distance(const char *input, const char *key)
{
    int64_t length = (int64_t)strlen(key), cost[MAX_KEY_LENGTH + 1];
    for (int64_t j = 0; j <= length; j++)
        cost[j] = j;
    for (int64_t i = 0; input[i] && i < MAX_KEY_LENGTH; i++) {
        int64_t diagonal = cost[0]++;
        for (int64_t j = 1; j <= length; j++) {
            int64_t substitution = diagonal + (input[i] != key[j - 1]);
            diagonal = cost[j];
            cost[j] = rt_min(substitution, 1 + rt_min(cost[j], cost[j - 1]));
        }
    }
    return cost[length];
}

rtree_status rt_key_find(const char *name, rt_key *key, rtree_error *err)
{
    if (!name)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "key is NULL");
    for (*key = 0; *key < RT_KEY_COUNT; ++*key)
        if (strcmp(name, rt_keys[*key].name) == 0)
            return RTREE_OK;
    const char *nearest = rt_keys[0].name;
    for (int i = 1; i < RT_KEY_COUNT; i++)
        if (compute_edit_distance(name, rt_keys[i].name) < compute_edit_distance(name, nearest))
            nearest = rt_keys[i].name;
    return rt_set_error(err, RTREE_INVALID_OPTION,
                        "unknown option \"%.63s\"; the nearest is \"%s\"", name, nearest);
}

int64_t rtree_key_count(void)
{
    return RT_KEY_COUNT;
}

const char *rtree_key_describe(int64_t index, const char *field)
{
    static const char *const types[] = {"int", "double", "string", "doubles"};
    if (index < 0 || index >= RT_KEY_COUNT || !field)
        return nullptr;
    const rt_key_info *key = &rt_keys[index];
    const char *unset_value = rt_key_get_unset_value((rt_key)index);
    const char *const fields[][2] = {{"name", key->name},
                                     {"type", types[key->type]},
                                     {"default", unset_value ? unset_value : key->default_text},
                                     {"range", key->range_text},
                                     {"scope", key->scope},
                                     {"help", key->help}};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (strcmp(field, fields[i][0]) == 0)
            return fields[i][1];
    return nullptr;
}

static const char TREATMENT_SCORES[] = "causal, multi_arm, instrumental, causal_survival";

/* Refines the scope of the option table. A key without a row has a fixed default, and affects every
 * score of the estimators in its scope. */
static const struct {
    const char *scores;      /* the scores that read the key, or nullptr for all */
    const char *unset_value; /* see rt_key_get_unset_value */
    bool affects_nuisance;   /* the nuisance forests of any estimator read the key */
} key_usage[RT_KEY_COUNT] = {
    [RT_KEY_HONESTY] = {.unset_value = "auto"},
    [RT_KEY_HONESTY_FRACTION] = {.unset_value = "auto"},
    [RT_KEY_MIN_SPLIT] = {.unset_value = "auto"},
    [RT_KEY_MIN_LEAF] = {.unset_value = "auto"},
    [RT_KEY_MIN_CHILD_FRACTION] = {.unset_value = "auto"},
    [RT_KEY_MAX_DEPTH] = {.unset_value = "auto"},
    [RT_KEY_MIN_FIRST_STAGE] = {.scores = "instrumental"},
    [RT_KEY_QUANTILES] = {.scores = "quantile"},
    [RT_KEY_CDF_AT] = {.scores = "quantile", .unset_value = "none"},
    [RT_KEY_PREDICTION_INTERVAL] = {.scores = "quantile", .unset_value = "none"},
    [RT_KEY_QUANTILE_SPLITS] = {.scores = "quantile"},
    [RT_KEY_EXPECTILES] = {.scores = "expectile"},
    [RT_KEY_HUBER_THRESHOLD] = {.scores = "huber"},
    [RT_KEY_PARAMETERS] = {.scores = "custom", .unset_value = "auto"},
    [RT_KEY_START] = {.scores = "custom"},
    [RT_KEY_SOLVER] = {.scores = "custom"},
    [RT_KEY_TREES] = {.unset_value = "auto", .affects_nuisance = true},
    [RT_KEY_GROUP_SIZE] = {.unset_value = "auto"},
    [RT_KEY_SAMPLE_FRACTION] = {.affects_nuisance = true},
    [RT_KEY_MTRY] = {.unset_value = "auto", .affects_nuisance = true},
    [RT_KEY_CENTRING_TREES] = {.scores = TREATMENT_SCORES},
    [RT_KEY_OUTCOME_COLUMNS] = {.scores = TREATMENT_SCORES},
    [RT_KEY_TREATMENT_COLUMNS] = {.scores = TREATMENT_SCORES},
    [RT_KEY_STAGES] = {.affects_nuisance = true},
    [RT_KEY_TUNE] = {.affects_nuisance = true},
    [RT_KEY_PRUNE] = {.unset_value = "auto"},
    [RT_KEY_LEAF_PENALTY] = {.unset_value = "none"},
    [RT_KEY_DEGREE] = {.unset_value = "auto"},
    [RT_KEY_BANDWIDTH_RULE] = {.unset_value = "auto"},
    [RT_KEY_MIN_NEIGHBOURS] = {.unset_value = "auto"},
    [RT_KEY_TIMES] = {.scores = "survival"},
    [RT_KEY_CURVE] = {.scores = "survival"},
    [RT_KEY_HORIZON] = {.scores = "causal_survival"},
    [RT_KEY_SURVIVAL_TARGET] = {.scores = "causal_survival"},
};

bool rt_list_contains(const char *list, const char *item)
{
    size_t length = strlen(item);
    while (*list) {
        size_t span = strcspn(list, ",");
        if (span == length && memcmp(list, item, length) == 0)
            return true;
        list += span + strspn(list + span, ", ");
    }
    return false;
}

const char *rt_key_get_unset_value(rt_key key)
{
    return key_usage[key].unset_value;
}

static bool differs_from_default(const rtree_options *options, rt_key key)
{
    const rt_key_info *info = &rt_keys[key];
    if (!rt_option_is_set(options, key))
        return false;
    if (key_usage[key].unset_value || info->type == RT_TYPE_DOUBLES)
        return true;
    if (info->type == RT_TYPE_STRING)
        return !rt_option_equals(options, key, info->default_text);
    return info->type == RT_TYPE_INT ? rt_option_get_int(options, key) != info->int_default
                                     : rt_option_get_double(options, key) != info->double_default;
}

/* A key of predictions or summaries alone is never unused, because they may share the fit's
 * options. */
static bool is_unused(rt_key key, const char *estimator, const char *score)
{
    const char *scope = rt_keys[key].scope;
    if (key_usage[key].scores && !rt_list_contains(key_usage[key].scores, score))
        return true;
    if (rt_list_contains(scope, estimator) || rt_list_contains(scope, "summary") ||
        (key_usage[key].affects_nuisance && rt_list_contains(TREATMENT_SCORES, score)))
        return false;
    return rt_list_contains(scope, "forest") || rt_list_contains(scope, "tree") ||
           rt_list_contains(scope, "kernel");
}

void rt_warn_about_unused_options(const rtree_options *options, const char *estimator,
                                  rtree_error *err)
{
    const char *score = rt_option_get_string(options, RT_KEY_SCORE);
    bool is_first = true;
    for (rt_key key = 0; err && key < RT_KEY_COUNT; key++) {
        if (!differs_from_default(options, key) || !is_unused(key, estimator, score))
            continue;
        rtree_error previous = *err;
        if (is_first)
            rt_set_message(err, "%s%soptions without effect on a %s with score=%s: %s",
                           previous.message, previous.message[0] ? ". " : "", estimator, score,
                           rt_keys[key].name);
        else
            rt_set_message(err, "%s, %s", previous.message, rt_keys[key].name);
        is_first = false;
    }
}
