/* The table of score types, and the operations that name a particular type. */
#include "score/registry.h"

#include <string.h>

#include "score/scores.h"
#include "score/survival.h"

static const rt_score_type *const score_types[] = {
    &rt_mean_score,         &rt_probability_score, &rt_quantile_score,        &rt_expectile_score,
    &rt_huber_score,        &rt_gaussian_score,    &rt_poisson_score,         &rt_bernoulli_score,
    &rt_exponential_score,  &rt_gamma_score,       &rt_causal_score,          &rt_multi_arm_score,
    &rt_instrumental_score, &rt_survival_score,    &rt_causal_survival_score, &rt_custom_score,
};

static constexpr int TYPE_COUNT = sizeof score_types / sizeof score_types[0];

int64_t rtree_score_count(void)
{
    return TYPE_COUNT;
}

const char *rtree_score_name(int64_t index)
{
    return index >= 0 && index < TYPE_COUNT ? score_types[index]->name : nullptr;
}

const rt_score_type *rt_score_find_type_by_name(const char *name)
{
    for (int i = 0; name && i < TYPE_COUNT; i++)
        if (strcmp(name, score_types[i]->name) == 0)
            return score_types[i];
    return nullptr;
}

rtree_status rt_score_find_type(const rtree_options *options, const rt_score_type **type,
                                rtree_error *err)
{
    const char *name = rt_parse_score_params(options).name;
    *type = rt_score_find_type_by_name(name);
    if (*type)
        return RTREE_OK;
    char list[sizeof err->message] = "";
    for (size_t i = 0, length = 0; i < TYPE_COUNT && length < sizeof list; i++)
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "",
                                   score_types[i]->name);
    return rt_set_error(err, RTREE_INVALID_OPTION, "unknown score \"%.31s\"; the scores are %s",
                        name, list);
}

rtree_status rt_score_create_query_view(const rt_score *score, const rtree_options *fit_options,
                                        const rtree_options *call_options, rt_arena *arena,
                                        rt_score *query, rtree_error *err)
{
    rt_score_params params;
    RT_TRY(rt_parse_score_query_params(fit_options, call_options, score->type->name, &params, err));
    if (score->type == &rt_custom_score)
        RT_TRY(rt_custom_require_callback(&params, err));
    *query = *score;
    return query->type->configure(query, &params, arena, err);
}

/* Sets of roles, with bit i for the rt_role_id i. The summaries read "subset" and the components of
 * the doubly robust scores from the data of the fit. */
static constexpr int COMMON_ROLES =
    1 << RT_ROLE_WEIGHT | 1 << RT_ROLE_CLUSTER | 1 << RT_ROLE_SUBSET;
static constexpr int TREATMENT_ROLES = 1 << RT_ROLE_TREATMENT | 1 << RT_ROLE_OUTCOME_FIT |
                                       1 << RT_ROLE_TREATMENT_FIT | 1 << RT_ROLE_EFFECT_FIT |
                                       1 << RT_ROLE_DEBIASING_WEIGHT;
static constexpr int INSTRUMENT_ROLES =
    1 << RT_ROLE_INSTRUMENT | 1 << RT_ROLE_INSTRUMENT_FIT | 1 << RT_ROLE_COMPLIANCE_FIT;
static constexpr int CENSORING_ROLES = 1 << RT_ROLE_EVENT | 1 << RT_ROLE_PSEUDO_OUTCOME;

/* The roles that do not follow from centred_role_count and is_censored. */
static const struct {
    const rt_score_type *type;
    int roles;
} extra_roles[] = {{&rt_poisson_score, 1 << RT_ROLE_EXPOSURE},
                   {&rt_survival_score, 1 << RT_ROLE_EVENT},
                   {&rt_custom_score, 1 << RT_ROLE_TREATMENT | 1 << RT_ROLE_INSTRUMENT}};

static int get_used_roles(const rt_score_type *type)
{
    int roles = COMMON_ROLES | 1 << RT_ROLE_OUTCOME |
                (type->centred_role_count >= 2 ? TREATMENT_ROLES : 0) |
                (type->centred_role_count == 3 ? INSTRUMENT_ROLES : 0) |
                (type->is_censored ? CENSORING_ROLES : 0);
    for (size_t i = 0; i < sizeof extra_roles / sizeof *extra_roles; i++)
        roles |= extra_roles[i].type == type ? extra_roles[i].roles : 0;
    return roles;
}

static const char *find_first_user(rt_role_id role)
{
    int index = 0;
    while (index < TYPE_COUNT - 1 && !(get_used_roles(score_types[index]) >> role & 1))
        index++;
    return score_types[index]->name;
}

/* The codes of more than two text labels are not quantities. */
[[nodiscard]] static rtree_status check_labels(const rtree_data *data, const rt_score_type *type,
                                               rtree_error *err)
{
    static const rt_score_type *const label_users[RT_NAMED_ROLE_COUNT] = {
        [RT_ROLE_OUTCOME] = &rt_probability_score, [RT_ROLE_TREATMENT] = &rt_multi_arm_score};
    for (rt_role_id role = 0; role < RT_NAMED_ROLE_COUNT; role++) {
        const rt_role_info *info = &data->schema.roles[role];
        if (info->label_count > 2 && info->label_type == RTREE_LABEL_TEXT &&
            type != label_users[role] && type != &rt_custom_score)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "the %s score needs a numeric %s, but it has %" PRId64
                                " text labels, such as %s",
                                type->name, rt_role_get_name(role), info->label_count,
                                rt_format_identifier(info->labels[0], 0).text);
    }
    return RTREE_OK;
}

rtree_status rt_score_check_roles(const rtree_data *data, const rtree_options *options,
                                  rtree_error *err)
{
    const char *name = rt_parse_score_params(options).name;
    const rt_score_type *type = rt_score_find_type_by_name(name);
    if (!type && strcmp(name, "density") != 0)
        return rt_score_find_type(options, &type, err);
    int used_roles = type ? get_used_roles(type) : COMMON_ROLES;
    for (rt_role_id role = 0; role < RT_ROLE_COUNT; role++)
        if (data->roles[role].values && !(used_roles >> role & 1))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "the %s score does not use the role \"%s\": remove it, or choose a "
                                "score that does, such as %s",
                                name, rt_role_get_name(role), find_first_user(role));
    return type ? check_labels(data, type, err) : RTREE_OK;
}
