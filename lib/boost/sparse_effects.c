#include "boost/sparse_effects.h"

#include <string.h>

#include "boost/smoother.h"
#include "math/elementary.h"

static constexpr int NULL_COMPONENT = RT_SPARSE_COMPONENT_COUNT - 1;
/* The prior variances of a coefficient, in raw units, rise from this one by factors of 4. */
static constexpr double MIN_PRIOR_VARIANCE = 0x1p-10;
/* The prior is estimated from the likelihoods of at most this many features and outputs. */
static constexpr int64_t MAX_PRIOR_SAMPLE_SIZE = 1 << 14;
static constexpr int EM_ITERATION_COUNT = 24;
/* Features without an effect that are added to the sample, so that noise gets no effects. */
static constexpr double NULL_PSEUDO_COUNT = 10;
/* A smaller squared effect, in standard errors, is not worth a tree. */
static constexpr double MIN_SQUARED_EFFECT = 0.01;
/* Below this one, a feature's probability is 0, and the boosters do not fit it. A higher threshold
 * would select features by the outcomes of out-of-bag rows. */
static constexpr double MIN_CANDIDATE_EFFECT = 5e-4;
/* The squared effect at which a feature counts as relevant with probability 1/2. */
static constexpr double RELEVANT_SQUARED_EFFECT = 16;

/* The terms are the value, and polynomials of degree 0 to 3 in the rank of a nonzero value. */
static constexpr int TERM_COUNT = 5;
static constexpr int CONSTANT_TERM = 1;
/* A shape is a range of terms, whose prior variances are in these proportions. */
typedef struct term_range {
    int begin, end;
} term_range;
static constexpr term_range SHAPE_TERMS[RT_SPARSE_SHAPE_COUNT] = {{0, 1}, {1, 2}, {1, TERM_COUNT}};
static constexpr double TERM_VARIANCES[TERM_COUNT] = {1, 1, 1, 0.5, 0.25};

typedef struct row_derivatives {
    float gradient, hessian;
} row_derivatives;

struct rt_sparse_backfit {
    const rt_boost_problem *problem;
    row_derivatives *derivatives; /* by row; 0 for a row that is not being fitted */
    double *unit_sums;            /* 0 between uses; nullptr without clusters */
    /* Unless nullptr, the component likelihoods of every sample_stride-th feature and output. */
    float (*likelihoods)[RT_SPARSE_COMPONENT_COUNT];
    int64_t sample_stride, sample_size;
    double uncertain_parameter_count; /* over the outputs of the current sweep */
    /* A row's gradient is its stored one plus `shift` times its Hessian. */
    double shift;
    double gradient_sum, hessian_sum, dispersion, sample_share;
};

rt_sparse_prior rt_get_initial_sparse_prior(void)
{
    rt_sparse_prior prior = {};
    for (int c = 0; c < RT_SPARSE_COMPONENT_COUNT; c++)
        prior.weights[c] = c == NULL_COMPONENT ? 0.95 : 0.05 / NULL_COMPONENT;
    return prior;
}

rt_sparse_backfit *rt_sparse_backfit_create(const rt_boost_problem *problem, rt_arena *arena)
{
    int64_t effect_count = problem->sparse_init_count * problem->objective->output_count;
    rt_sparse_backfit backfit = {
        .problem = problem,
        .derivatives = RT_NEW(arena, row_derivatives, problem->sample->row_count),
        .sample_stride = effect_count / MAX_PRIOR_SAMPLE_SIZE + 1,
    };
    if (problem->sample->is_clustered)
        backfit.unit_sums = RT_NEW_ZERO(arena, double, problem->sample->unit_count);
    if (problem->estimates_sparse_prior)
        backfit.likelihoods =
            rt_alloc(arena, effect_count / backfit.sample_stride + 1, sizeof *backfit.likelihoods);
    return arena->failed ? nullptr : RT_NEW_COPY(arena, rt_sparse_backfit, &backfit, 1);
}

/* Maximizes the penalized marginal likelihood of the mixture weights by the EM algorithm. */
static void estimate_prior(const rt_sparse_backfit *backfit, rt_sparse_prior *prior)
{
    prior->uncertain_parameter_count =
        backfit->uncertain_parameter_count / (double)backfit->problem->objective->output_count;
    for (int iteration = 0; iteration < EM_ITERATION_COUNT; iteration++) {
        double ratios[RT_SPARSE_COMPONENT_COUNT] = {};
        for (int64_t i = 0; i < backfit->sample_size; i++) {
            double marginal = 0;
            for (int c = 0; c < RT_SPARSE_COMPONENT_COUNT; c++)
                marginal += prior->weights[c] * backfit->likelihoods[i][c];
            double inverse = marginal > 0 ? 1 / marginal : 0;
            for (int c = 0; c < RT_SPARSE_COMPONENT_COUNT; c++)
                ratios[c] += backfit->likelihoods[i][c] * inverse;
        }
        /* No weight reaches 0, so that a feature with overwhelming evidence is always fitted. */
        for (int c = 0; c < RT_SPARSE_COMPONENT_COUNT; c++)
            prior->weights[c] =
                (prior->weights[c] * ratios[c] + (c == NULL_COMPONENT ? NULL_PSEUDO_COUNT : 1e-3)) /
                ((double)backfit->sample_size + NULL_PSEUDO_COUNT);
    }
}

/* Sums the residuals without the feature's own effect. The bin of 0 gets no sums. */
static void sum_bins(const rt_sparse_backfit *backfit, const rt_binned_feature *feature,
                     const double *effects, rt_cell_sums *cells)
{
    const rt_sparse_bins sparse = feature->sparse;
    double shift = backfit->shift;
    memset(cells, 0, (size_t)feature->bin_count * sizeof *cells);
    for (int64_t entry = 0; entry < sparse.count; entry++) {
        row_derivatives row = backfit->derivatives[sparse.rows[entry]];
        double gradient = row.gradient + row.hessian * shift;
        rt_cell_sums *cell = &cells[sparse.bins[entry]];
        cell->residual -= gradient;
        cell->hessian += row.hessian;
        cell->square += gradient * gradient;
    }
    for (int32_t bin = 0; bin < feature->bin_count; bin++)
        cells[bin].residual += cells[bin].hessian * effects[bin];
}

/* Returns the factor by which clustering inflates the variance of the nonzero rows' sum. The
 * residuals include the feature's effect, which would otherwise absorb that of a single cluster. */
static double estimate_design_effect(const rt_sparse_backfit *backfit, rt_sparse_bins sparse,
                                     const double *effects)
{
    const int32_t *units = backfit->problem->sample->unit_of_row;
    double clustered = 0, independent = 0;
    for (int64_t entry = 0; entry < sparse.count; entry++) {
        row_derivatives row = backfit->derivatives[sparse.rows[entry]];
        double term = row.gradient + row.hessian * (backfit->shift - effects[sparse.bins[entry]]);
        independent += term * term;
        if (units[sparse.rows[entry]] >= 0)
            backfit->unit_sums[units[sparse.rows[entry]]] += term;
    }
    for (int64_t entry = 0; entry < sparse.count; entry++) {
        int32_t unit = units[sparse.rows[entry]];
        if (unit < 0)
            continue;
        clustered += backfit->unit_sums[unit] * backfit->unit_sums[unit];
        backfit->unit_sums[unit] = 0;
    }
    return clustered > independent ? clustered / independent : 1;
}

/* Sets the value of each term in each bin, and returns the number of terms that the bins can tell
 * apart. Each has a mean square of about 1 over the nonzero rows. */
static int fill_terms(const rt_binned_feature *feature,
                      double terms[static TERM_COUNT][RT_MAX_BIN_COUNT])
{
    const double *medians = feature->bin_medians;
    double max_magnitude = fmax(-medians[1], medians[feature->bin_count - 1]);
    double squares = 0, count = 0, count_below = 0;
    for (int32_t bin = 0; bin < feature->bin_count; bin++) {
        terms[0][bin] = medians[bin] != 0 ? medians[bin] / max_magnitude : 0;
        terms[CONSTANT_TERM][bin] = medians[bin] != 0;
        squares += feature->bin_sizes[bin] * terms[0][bin] * terms[0][bin];
        count += feature->bin_sizes[bin] * terms[CONSTANT_TERM][bin];
    }
    double scale = squares > 0 ? sqrt(count / squares) : 0, step = 1 / fmax(count, 1);
    for (int32_t bin = 0; bin < feature->bin_count; bin++) {
        double is_nonzero = terms[CONSTANT_TERM][bin], size = is_nonzero * feature->bin_sizes[bin];
        double u = is_nonzero * ((2 * count_below + size) * step - 1);
        count_below += size;
        terms[0][bin] *= scale;
        /* Legendre polynomials. */
        terms[2][bin] = 1.732 * u;
        terms[3][bin] = 1.118 * (3 * u * u - is_nonzero);
        terms[4][bin] = 1.323 * u * (5 * u * u - 3);
    }
    return (int)rt_min(feature->bin_count - 1, TERM_COUNT);
}

/* Makes the polynomials orthogonal under the Hessians. They are not normalized again, so that one
 * that the rows hardly determine has a low precision. */
static void orthogonalize_terms(const rt_cell_sums *cells, int32_t bin_count, int term_count,
                                double terms[static TERM_COUNT][RT_MAX_BIN_COUNT])
{
    for (int t = CONSTANT_TERM; t + 1 < term_count; t++) {
        double products[TERM_COUNT] = {};
        for (int32_t bin = 0; bin < bin_count; bin++)
            for (int other = t; other < term_count; other++)
                products[other] += cells[bin].hessian * terms[t][bin] * terms[other][bin];
        for (int other = t + 1; other < term_count && products[t] > 0; other++) {
            double share = products[other] / products[t];
            /* What is left of a term that the others span is rounding error. */
            double norm = 0, initial_norm = 0;
            for (int32_t bin = 0; bin < bin_count; bin++) {
                initial_norm += cells[bin].hessian * terms[other][bin] * terms[other][bin];
                terms[other][bin] -= share * terms[t][bin];
                norm += cells[bin].hessian * terms[other][bin] * terms[other][bin];
            }
            if (!(norm > 1e-10 * initial_norm))
                memset(terms[other], 0, (size_t)bin_count * sizeof(double));
        }
    }
}

typedef struct term_estimate {
    double coefficient, precision;
} term_estimate;

/* Least squares with an intercept. The variance is the larger of the pooled and the sandwich
 * estimates: a few rows cannot show that their noise is low, but one outlier shows that it is high.
 */
static term_estimate estimate_coefficient(const rt_sparse_backfit *backfit, const double *term,
                                          const rt_cell_sums *cells, int32_t bin_count,
                                          double residual_sum)
{
    double score = 0, first_moment = 0, information = 0, sandwich = 0;
    for (int32_t bin = 0; bin < bin_count; bin++) {
        score += term[bin] * cells[bin].residual;
        first_moment += term[bin] * cells[bin].hessian;
        information += term[bin] * term[bin] * cells[bin].hessian;
        sandwich += term[bin] * term[bin] * cells[bin].square;
    }
    double mean = first_moment / backfit->hessian_sum;
    double centered = information - mean * first_moment;
    if (!(centered > 1e-6 * information))
        return (term_estimate){};
    return (term_estimate){(score - mean * residual_sum) / centered,
                           centered / fmax(backfit->dispersion, sandwich / information)};
}

/* Replaces each term's coefficient by its posterior mean. `likelihoods` receives those of the
 * components, up to a common factor. Returns the sum of the posterior variances times the
 * precisions. */
static double compute_posterior(const rt_sparse_backfit *backfit,
                                term_estimate estimates[static TERM_COUNT],
                                float likelihoods[static RT_SPARSE_COMPONENT_COUNT])
{
    constexpr int GRID_SIZE = RT_SPARSE_VARIANCE_COUNT;
    /* An average over subsamples needs only the shrinkage that suits the whole sample. */
    double penalty = 0.2 + 0.8 * backfit->sample_share;
    double ratios[TERM_COUNT][GRID_SIZE], fits[TERM_COUNT][GRID_SIZE], statistics[TERM_COUNT];
    for (int t = 0; t < TERM_COUNT; t++) {
        statistics[t] =
            estimates[t].coefficient * estimates[t].coefficient * estimates[t].precision;
        for (int g = 0; g < GRID_SIZE; g++) {
            ratios[t][g] =
                estimates[t].precision * TERM_VARIANCES[t] * MIN_PRIOR_VARIANCE * (1 << 2 * g);
            fits[t][g] = statistics[t] / 2 * ratios[t][g] / (1 + ratios[t][g]);
        }
    }
    double exponents[RT_SPARSE_COMPONENT_COUNT] = {}, volumes[RT_SPARSE_COMPONENT_COUNT];
    double max_exponent = 0;
    volumes[NULL_COMPONENT] = 1;
    for (int c = 0; c < NULL_COMPONENT; c++) {
        volumes[c] = 1;
        for (int t = SHAPE_TERMS[c / GRID_SIZE].begin; t < SHAPE_TERMS[c / GRID_SIZE].end; t++) {
            exponents[c] += fits[t][c % GRID_SIZE];
            volumes[c] *= 1 + ratios[t][c % GRID_SIZE];
        }
        max_exponent = exponents[c] > max_exponent ? exponents[c] : max_exponent;
    }
    double weights[RT_SPARSE_COMPONENT_COUNT], total = 0, factors[TERM_COUNT] = {};
    for (int c = 0; c < RT_SPARSE_COMPONENT_COUNT; c++) {
        double likelihood = rt_exp(exponents[c] - max_exponent) / sqrt(volumes[c]);
        likelihoods[c] = (float)likelihood;
        total += weights[c] = backfit->problem->sparse_prior->weights[c] * likelihood;
    }
    double variance = 0;
    for (int c = 0; c < NULL_COMPONENT; c++)
        for (int t = SHAPE_TERMS[c / GRID_SIZE].begin; t < SHAPE_TERMS[c / GRID_SIZE].end; t++) {
            double factor = ratios[t][c % GRID_SIZE] / (ratios[t][c % GRID_SIZE] + penalty);
            factors[t] += weights[c] * factor;
            variance += weights[c] * factor * (1 + factor * statistics[t]);
        }
    variance /= total;
    for (int t = 0; t < TERM_COUNT; t++) {
        factors[t] /= total;
        estimates[t].coefficient *= factors[t];
        variance -= factors[t] * factors[t] * statistics[t];
    }
    return fmax(variance, 0);
}

/* Moves `effects` to new_effects, and the intercept so that the mean is unchanged. Returns the
 * squared change in standard errors. */
static double apply_effects(rt_sparse_backfit *backfit, const rt_binned_feature *feature,
                            const rt_cell_sums *cells, const double *new_effects, double *effects)
{
    double max_step = backfit->problem->objective->max_step, sum = 0, squares = 0;
    float changes[RT_MAX_BIN_COUNT];
    bool is_changed = false;
    for (int32_t bin = 0; bin < feature->bin_count; bin++) {
        double change = new_effects[bin] - effects[bin];
        bool is_limited = max_step > 0 && fabs(change) > max_step;
        change = is_limited ? copysign(max_step, change) : change;
        effects[bin] = is_limited ? effects[bin] + change : new_effects[bin];
        changes[bin] = (float)change;
        is_changed |= change != 0;
        sum += change * cells[bin].hessian;
        squares += change * change * cells[bin].hessian;
    }
    const rt_sparse_bins sparse = feature->sparse;
    for (int64_t entry = 0; is_changed && entry < sparse.count; entry++) {
        row_derivatives *row = &backfit->derivatives[sparse.rows[entry]];
        row->gradient += row->hessian * changes[sparse.bins[entry]];
    }
    backfit->shift -= sum / backfit->hessian_sum;
    return squares / backfit->dispersion;
}

static double refit_feature(rt_sparse_backfit *backfit, const rt_sparse_sweep *sweep, int32_t index)
{
    const rt_boost_problem *problem = backfit->problem;
    const rt_binned_feature *feature =
        &problem->bins.features[problem->init_features[index].feature];
    int32_t bin_count = feature->bin_count;
    double *effects = sweep->effects[index] + sweep->output * bin_count;
    rt_cell_sums cells[RT_MAX_BIN_COUNT];
    double terms[TERM_COUNT][RT_MAX_BIN_COUNT], new_effects[RT_MAX_BIN_COUNT];
    sum_bins(backfit, feature, effects, cells);
    int term_count = fill_terms(feature, terms);
    orthogonalize_terms(cells, bin_count, term_count, terms);
    double residual_sum = -backfit->gradient_sum, squared_effect = 0;
    for (int32_t bin = 0; bin < bin_count; bin++)
        residual_sum += cells[bin].hessian * effects[bin];
    double design_effect =
        backfit->unit_sums ? estimate_design_effect(backfit, feature->sparse, effects) : 1;
    term_estimate estimates[TERM_COUNT] = {};
    for (int t = 0; t < term_count; t++) {
        estimates[t] = estimate_coefficient(backfit, terms[t], cells, bin_count, residual_sum);
        estimates[t].precision /= design_effect;
    }
    float likelihoods[RT_SPARSE_COMPONENT_COUNT];
    backfit->uncertain_parameter_count += compute_posterior(backfit, estimates, likelihoods);
    int64_t position = sweep->output * problem->sparse_init_count + index -
                       (problem->init_feature_count - problem->sparse_init_count);
    if (backfit->likelihoods && position % backfit->sample_stride == 0)
        memcpy(backfit->likelihoods[backfit->sample_size++], likelihoods, sizeof likelihoods);

    for (int32_t bin = 0; bin < bin_count; bin++) {
        new_effects[bin] = 0;
        for (int t = 0; t < term_count; t++)
            new_effects[bin] += estimates[t].coefficient * terms[t][bin];
        squared_effect += new_effects[bin] * new_effects[bin] * cells[bin].hessian;
    }
    squared_effect /= backfit->dispersion * design_effect;
    if (!(squared_effect >= MIN_SQUARED_EFFECT))
        memset(new_effects, 0, (size_t)bin_count * sizeof *new_effects);
    if (!(squared_effect >= MIN_CANDIDATE_EFFECT))
        squared_effect = 0;
    double change = apply_effects(backfit, feature, cells, new_effects, effects);
    sweep->probabilities[index] = fmax(sweep->output > 0 ? sweep->probabilities[index] : 0,
                                       squared_effect / (squared_effect + RELEVANT_SQUARED_EFFECT));
    sweep->is_used[index] &= sweep->output > 0;
    for (int32_t bin = 0; bin < bin_count; bin++)
        sweep->is_used[index] |= effects[bin] != 0;
    return change;
}

static void load_derivatives(rt_sparse_backfit *backfit, const rt_sparse_sweep *sweep)
{
    const rt_boost_problem *problem = backfit->problem;
    double gradient_sum = 0, hessian_sum = 0, squares = 0;
    memset(backfit->derivatives, 0, (size_t)problem->sample->row_count * sizeof(row_derivatives));
    for (int64_t i = 0; i < sweep->row_count; i++) {
        backfit->derivatives[sweep->rows[i]] =
            (row_derivatives){sweep->gradients[i], sweep->hessians[i]};
        gradient_sum += sweep->gradients[i];
        hessian_sum += sweep->hessians[i];
        squares += (double)sweep->gradients[i] * sweep->gradients[i];
    }
    backfit->shift = 0;
    backfit->gradient_sum = gradient_sum;
    backfit->hessian_sum = hessian_sum;
    /* Smaller residuals are the rounding errors of floats. */
    backfit->dispersion = fmax(hessian_sum > 0 ? squares / hessian_sum : 0,
                               fmax(problem->objective->min_dispersion, 1e-12));
    backfit->sample_share = (double)sweep->row_count / (double)problem->sample->active_row_count;
}

double rt_refit_sparse_effects(rt_sparse_backfit *backfit, const rt_sparse_sweep *sweep)
{
    /* The tolerated squared change of each feature, in standard errors. */
    constexpr double FEATURE_TOLERANCE = 0.01;
    const rt_boost_problem *problem = backfit->problem;
    load_derivatives(backfit, sweep);
    if (sweep->output == 0) {
        backfit->sample_size = 0;
        backfit->uncertain_parameter_count = 0;
    }
    double change = 0, used_count = 0;
    for (int32_t index = problem->init_feature_count - problem->sparse_init_count;
         index < problem->init_feature_count && backfit->hessian_sum > 0; index++) {
        change += refit_feature(backfit, sweep, index);
        used_count += sweep->is_used[index];
    }
    *sweep->intercept += backfit->shift;
    for (int64_t i = 0; i < sweep->row_count; i++)
        sweep->gradients[i] = backfit->derivatives[sweep->rows[i]].gradient +
                              sweep->hessians[i] * (float)backfit->shift;
    if (backfit->likelihoods && sweep->output + 1 == problem->objective->output_count)
        estimate_prior(backfit, problem->sparse_prior);
    return change / (1 + FEATURE_TOLERANCE * used_count);
}
