#include "trials.h"

void draw_trial(const simulated_trial *trial, uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "trial outcomes", 0);
    for (int64_t i = 0; i < trial->row_count; i++) {
        double untreated = 2 * trial->x[i * FEATURE_COUNT];
        trial->treatment[i] = rt_random_uniform(&random) < trial->propensity[i];
        trial->mean[i] = untreated + trial->propensity[i] * trial->effect[i];
        trial->outcome[i] = untreated + trial->treatment[i] * trial->effect[i] + normal(&random);
    }
}

simulated_trial make_trial(uint64_t seed, int64_t row_count, double slope)
{
    rt_random random = rt_random_create_stream(seed, "trial covariates", 0);
    simulated_trial trial = {row_count,          uniforms(&random, row_count * FEATURE_COUNT),
                             doubles(row_count), doubles(row_count),
                             doubles(row_count), doubles(row_count),
                             doubles(row_count)};
    for (int64_t i = 0; i < row_count; i++) {
        trial.propensity[i] = 0.25 + 0.5 * trial.x[i * FEATURE_COUNT];
        trial.effect[i] = 1 + slope * (trial.x[i * FEATURE_COUNT + 1] - 0.5);
    }
    draw_trial(&trial, seed);
    return trial;
}

rtree_data *create_trial_data(const simulated_trial *trial)
{
    rtree_data *data = create_data(trial->x, trial->row_count, FEATURE_COUNT, trial->outcome);
    set_role(data, "treatment", trial->treatment, trial->row_count, 1);
    return data;
}

rtree_data *create_oracle_data(const simulated_trial *trial)
{
    rtree_data *data = create_trial_data(trial);
    set_role(data, "outcome_fit", trial->mean, trial->row_count, 1);
    set_role(data, "treatment_fit", trial->propensity, trial->row_count, 1);
    set_role(data, "effect_fit", trial->effect, trial->row_count, 1);
    return data;
}

rtree_data *create_instrumental_data(const simulated_trial *trial, uint64_t seed,
                                     bool with_true_nuisance)
{
    int64_t row_count = trial->row_count;
    rt_random random = rt_random_create_stream(seed, "encouragement", 0);
    simulated_trial observed = *trial;
    double *compliance = doubles(row_count);
    observed.treatment = doubles(row_count);
    observed.outcome = doubles(row_count);
    observed.propensity = doubles(row_count);
    observed.mean = doubles(row_count);
    for (int64_t i = 0; i < row_count; i++) {
        double noise = normal(&random), untreated = 2 * trial->x[i * FEATURE_COUNT];
        compliance[i] = 0.3 + 0.6 * trial->x[i * FEATURE_COUNT + 1];
        bool complies = rt_random_uniform(&random) < compliance[i];
        observed.treatment[i] = complies ? trial->treatment[i] : noise > 0;
        observed.outcome[i] = untreated + observed.treatment[i] * trial->effect[i] + noise;
        observed.propensity[i] = compliance[i] * trial->propensity[i] + (1 - compliance[i]) / 2;
        observed.mean[i] = untreated + observed.propensity[i] * trial->effect[i];
    }
    rtree_data *data =
        with_true_nuisance ? create_oracle_data(&observed) : create_trial_data(&observed);
    set_role(data, "instrument", trial->treatment, row_count, 1);
    if (with_true_nuisance) {
        set_role(data, "instrument_fit", trial->propensity, row_count, 1);
        set_role(data, "compliance_fit", compliance, row_count, 1);
    }
    return data;
}

double compute_oracle_std_error(const simulated_trial *trial, const char *population)
{
    bool is_treated = strcmp(population, "treated") == 0,
         is_control = strcmp(population, "control") == 0;
    bool is_overlap = strcmp(population, "overlap") == 0;
    double total_weight = 0, effect_sum = 0, noise_variance = 0, moments[3] = {};
    for (int64_t i = 0; i < trial->row_count; i++) {
        double e = trial->propensity[i], effect = trial->effect[i];
        double weight = is_treated ? e : is_control ? 1 - e : is_overlap ? e * (1 - e) : 1;
        /* The mean square of the row's realised weight: 1, W, 1 - W or (W - e)^2. */
        double squared_weight = is_overlap ? weight * (1 - 3 * weight) : weight;
        total_weight += weight;
        effect_sum += weight * effect;
        noise_variance += weight > 0 ? weight * weight / (e * (1 - e)) : 0;
        moments[0] += squared_weight;
        moments[1] += squared_weight * effect;
        moments[2] += squared_weight * effect * effect;
    }
    double mean = effect_sum / total_weight;
    double effect_variance = moments[2] - 2 * mean * moments[1] + mean * mean * moments[0];
    return sqrt(noise_variance + effect_variance) / total_weight;
}

effect_estimate get_table_estimate(const rtree_table *table, int64_t row)
{
    return (effect_estimate){GET_CELL(table, row, "estimate"), GET_CELL(table, row, "std_error")};
}

effect_estimate estimate_average(const rtree_forest *forest, const rtree_data *data,
                                 const rtree_options *options)
{
    effect_estimate result = {};
    OK(rtree_forest_average_effect(forest, data, options, &result.estimate, &result.std_error, 1,
                                   &err));
    return result;
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

rtree_forest *fit_forest(const rtree_data *data, const rtree_options *options)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, options, &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

static void free_table(void *table)
{
    rtree_table_free(table);
}

rtree_table *defer_table_free(rtree_table *table)
{
    defer_free(table, free_table);
    return table;
}
