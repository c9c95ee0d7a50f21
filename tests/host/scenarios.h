/* The model configurations under test, and a dataset generator for each. */
#ifndef TESTS_HOST_SCENARIOS_H
#define TESTS_HOST_SCENARIOS_H

#include "base/arena.h"
#include "host/handles.h"

/* Traits of the data. */
enum {
    MISSING = 1,
    LEVELS = 2, /* the last column is categorical, and all have names */
    WEIGHTS = 4,
    CLUSTERS = 8,
    TWO_OUTCOMES = 16,
    ONE_COLUMN = 32,
    TIES = 64
};

typedef struct scenario {
    char name[64]; /* such as "forest-mean-levels" */
    const handle *handle;
    const char *score, *options;
    unsigned traits;
} scenario;

/* First every handle with every score, then the variants that reach other code. */
int count_base_scenarios(void);
int count_scenarios(void);
scenario get_scenario(int index);

enum { OUTCOME, TREATMENT, INSTRUMENT, EVENT, WEIGHT, CLUSTER, ROLE_COUNT };
extern const char *const role_names[ROLE_COUNT];

enum { TRAINING_ROW_COUNT = 120, QUERY_ROW_COUNT = 7, LEVEL_COUNT = 4 };

/* Row-major. A role that the scenario does not use is nullptr. */
typedef struct dataset {
    rt_arena arena;
    unsigned traits;
    int64_t rows, columns, outcome_count;
    double *x, *roles[ROLE_COUNT];
    double *queries; /* QUERY_ROW_COUNT further rows of x */
} dataset;

/* The values are exact in float32 and the same on every platform. The sample models were fitted to
 * the datasets of seed 0, so those must never change. */
dataset *generate_scenario_data(const scenario *selected, int64_t rows, uint64_t seed);
void free_dataset(void *created);
/* `x` replaces the dataset's features unless it is nullptr. */
rtree_status create_data_handle(const dataset *from, const rtree_matrix *x, rtree_data **out,
                                rtree_error *err);

/* The custom score of the scenarios: psi = y - theta. */
int32_t residual_score(void *context, const double *observations, int64_t rows, int64_t columns,
                       const double *theta, int64_t parameters, double *out);

#endif
