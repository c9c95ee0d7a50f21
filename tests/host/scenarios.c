#include "host/scenarios.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "math/random.h"

static const struct variant {
    int handle;
    const char *score, *name, *options;
    unsigned traits;
} variants[] = {
    {FOREST, "mean", "plain", "stages=1", 0},
    {FOREST, "mean", "stages", "stages=3 additive_start=yes", LEVELS | MISSING},
    {FOREST, "mean", "survey", "stages=1", MISSING | LEVELS | WEIGHTS | CLUSTERS | TIES},
    {FOREST, "mean", "two_outcomes", "", TWO_OUTCOMES | WEIGHTS},
    {FOREST, "mean", "linear", "linear_columns=0,1", 0},
    {FOREST, "mean", "adaptive", "stages=1 honesty=0 group_size=1 max_leaves=5 mtry=1", TIES},
    {FOREST, "mean", "regular", "stages=1 regular_leaf=3 min_column_probability=0.2", ONE_COLUMN},
    {FOREST, "mean", "tuned", "stages=1 tune=1", 0},
    {FOREST, "causal", "plain", "stages=1", MISSING | WEIGHTS | CLUSTERS},
    {FOREST, "causal", "stages", "stages=2 block_length=2", LEVELS},
    {FOREST, "quantile", "exact", "criterion=exact quantiles=0.75,0.25", WEIGHTS},
    {TREE, "mean", "survey", "prune=none", MISSING | LEVELS | WEIGHTS | CLUSTERS | TIES},
    {TREE, "mean", "validated", "prune=cv_1se folds=3 shrink=1", 0},
    {TREE, "mean", "honest", "honesty=1 prune=holdout_sise", TWO_OUTCOMES},
    {TREE, "mean", "optimal", "partition=optimal", ONE_COLUMN},
    {KERNEL, "mean", "survey", "kernel=epanechnikov degree=0", LEVELS | WEIGHTS | CLUSTERS | TIES},
    {KERNEL, "mean", "adaptive", "bandwidth_rule=adaptive", ONE_COLUMN},
    {KERNEL, "mean", "quadratic", "degree=2 bandwidth=0.3", TWO_OUTCOMES},
    {KERNEL, "mean", "corrected", "bandwidth_rule=plug_in bias_correction=1", 0},
    {KERNEL, "density", "plain", "", 0},
};

int count_base_scenarios(void)
{
    return HANDLE_COUNT * (int)rtree_score_count();
}

int count_scenarios(void)
{
    return count_base_scenarios() + (int)(sizeof variants / sizeof *variants);
}

scenario get_scenario(int index)
{
    struct variant variant = {index % HANDLE_COUNT, rtree_score_name(index / HANDLE_COUNT), "", "",
                              0};
    if (index >= count_base_scenarios())
        variant = variants[index - count_base_scenarios()];
    scenario created = {"", &handles[variant.handle], variant.score, variant.options,
                        variant.traits};
    (void)snprintf(created.name, sizeof created.name, "%s-%s%s%s", created.handle->name,
                   created.score, *variant.name ? "-" : "", variant.name);
    return created;
}

const char *const role_names[ROLE_COUNT] = {"outcome", "treatment", "instrument",
                                            "event",   "weight",    "cluster"};

static double draw_uniform(rt_random *random)
{
    return rt_random_below(random, 1 << 16) * 0x1p-16;
}

static void draw_features(const dataset *created, rt_random *random, double *row)
{
    for (int64_t j = 0; j < created->columns; j++)
        row[j] = draw_uniform(random);
    if (created->traits & TIES)
        row[0] = floor(8 * row[0]) / 8;
    if (created->traits & LEVELS)
        row[created->columns - 1] = rt_random_below(random, LEVEL_COUNT);
    if (created->traits & MISSING && draw_uniform(random) < 0.25)
        row[rt_random_below(random, (int32_t)created->columns)] = NAN;
}

static bool is_listed(const char *score, const char *list)
{
    char word[64];
    (void)snprintf(word, sizeof word, " %s ", score);
    return strstr(list, word) != nullptr;
}

static void draw_row(dataset *created, const char *score, rt_random *random, int64_t row)
{
    double *x = created->x + row * created->columns, values[ROLE_COUNT];
    draw_features(created, random, x);
    values[INSTRUMENT] = draw_uniform(random) < 0.5;
    values[TREATMENT] = draw_uniform(random) < 0.9 ? values[INSTRUMENT] : 1 - values[INSTRUMENT];
    if (is_listed(score, " multi_arm "))
        values[TREATMENT] = rt_random_below(random, 3);
    values[EVENT] = draw_uniform(random) < 0.85;
    values[WEIGHT] = 0.5 + draw_uniform(random);
    values[CLUSTER] = floor((double)row / 2);
    double y = 0.25 + 2 * draw_uniform(random) + (x[0] > 0.5) * (1 + values[TREATMENT]);
    y += x[created->columns - 1] > 0.75;
    values[OUTCOME] = is_listed(score, " bernoulli ")             ? y > 2
                      : is_listed(score, " probability poisson ") ? floor(y / 2)
                                                                  : y;
    for (int role = 0; role < ROLE_COUNT; role++)
        if (created->roles[role])
            created->roles[role][row * (role == OUTCOME ? created->outcome_count : 1)] =
                values[role];
    if (created->outcome_count == 2 && created->roles[OUTCOME])
        created->roles[OUTCOME][2 * row + 1] = draw_uniform(random) - y;
}

dataset *generate_scenario_data(const scenario *selected, int64_t rows, uint64_t seed)
{
    const bool used[ROLE_COUNT] = {
        !is_listed(selected->score, " density "),
        is_listed(selected->score, " causal multi_arm instrumental causal_survival "),
        is_listed(selected->score, " instrumental "),
        is_listed(selected->score, " survival causal_survival "),
        selected->traits & WEIGHTS,
        selected->traits & CLUSTERS,
    };
    dataset created = {.traits = selected->traits,
                       .rows = rows,
                       .outcome_count = selected->traits & TWO_OUTCOMES ? 2 : 1};
    created.columns = selected->traits & ONE_COLUMN          ? 1
                      : selected->handle == &handles[KERNEL] ? 2
                                                             : 3;
    created.x = RT_NEW(&created.arena, double, (rows * created.columns));
    created.queries = RT_NEW(&created.arena, double, (QUERY_ROW_COUNT * created.columns));
    for (int role = 0; role < ROLE_COUNT; role++)
        created.roles[role] = used[role] ? RT_NEW(&created.arena, double, 2 * rows) : nullptr;
    dataset *condition = RT_NEW(&created.arena, dataset, 1);
    if (created.arena.failed)
        abort();
    rt_random random = rt_random_create_stream(seed, "study", 0);
    for (int64_t row = 0; row < QUERY_ROW_COUNT; row++)
        draw_features(&created, &random, created.queries + row * created.columns);
    for (int64_t row = 0; row < rows; row++)
        draw_row(&created, selected->score, &random, row);
    *condition = created;
    return condition;
}

void free_dataset(void *created)
{
    rt_arena_free(created);
}

static rtree_status set_roles_and_names(const dataset *from, rtree_data *data, rtree_error *err)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        int64_t columns = role == OUTCOME ? from->outcome_count : 1;
        rtree_matrix values = {from->roles[role], from->rows, columns, columns, 1, RTREE_FLOAT64};
        if (values.values)
            RT_TRY(rtree_data_set(data, role_names[role], &values, err));
    }
    if (!(from->traits & LEVELS))
        return RTREE_OK;
    static const char *const names[LEVEL_COUNT] = {"plain", "say \"hi\"", "år\\", "%s\n"};
    for (int64_t column = 0; column < from->columns; column++)
        RT_TRY(rtree_data_set_column_name(data, column, names[(column + 1) % LEVEL_COUNT], err));
    return rtree_data_set_levels(data, from->columns - 1, names, LEVEL_COUNT, err);
}

rtree_status create_data_handle(const dataset *from, const rtree_matrix *x, rtree_data **out,
                                rtree_error *err)
{
    rtree_matrix own = {from->x, from->rows, from->columns, from->columns, 1, RTREE_FLOAT64};
    RT_TRY(rtree_data_create(x ? x : &own, out, err));
    rtree_status status = set_roles_and_names(from, *out, err);
    if (status != RTREE_OK) {
        rtree_data_free(*out);
        *out = nullptr;
    }
    return status;
}

int32_t residual_score(void *context, const double *observations, int64_t rows, int64_t columns,
                       const double *theta, int64_t parameters, double *out)
{
    (void)context;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < parameters; j++)
            out[i * parameters + j] = observations[i * columns] - theta[j];
    return 0;
}
