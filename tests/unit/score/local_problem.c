#include "local_problem.h"

static void release_arena(void *arena)
{
    rt_arena_free(arena);
    free(arena);
}

rt_arena *create_test_arena(void)
{
    rt_arena *arena = calloc(1, sizeof *arena);
    defer_free(arena, release_arena);
    return arena;
}

rtree_status try_create_score(const rtree_data *data, const rtree_options *options, rt_score *score)
{
    rt_arena *arena = create_test_arena();
    rt_sample sample;
    OK(rt_sample_create(data, options, arena, &sample, &err));
    return rt_score_create(data, &sample, options, arena, score, &err);
}

local_problem create_local_problem(const rtree_data *data, const rtree_options *options)
{
    local_problem problem = {};
    OK(try_create_score(data, options, &problem.score));
    set_neighbours(&problem, nullptr, nullptr, 0, 0);
    return problem;
}

void set_neighbours(local_problem *problem, double *alpha, const rtree_matrix *x,
                    int64_t term_count, double query)
{
    int64_t row_count = problem->score.row_count, neighbour_count = 0;
    int32_t *row_indices = RT_NEW(create_test_arena(), int32_t, row_count);
    double *normalized_alpha = doubles(row_count);
    double *design = doubles(row_count * term_count);
    double total = 0;
    for (int64_t row = 0; row < row_count; row++)
        total += rt_get_weight(alpha, row);
    for (int32_t i = 0; i < row_count; i++) {
        int32_t row = problem->score.sorted_rows ? problem->score.sorted_rows[i] : i;
        normalized_alpha[neighbour_count] = rt_get_weight(alpha, row) / total;
        if (alpha)
            alpha[row] = normalized_alpha[neighbour_count];
        for (int64_t t = 0; t < term_count; t++)
            design[neighbour_count * term_count + t] = rt_matrix_get(x, row, t) - query;
        row_indices[neighbour_count] = row;
        neighbour_count += normalized_alpha[neighbour_count] > 0;
    }
    problem->neighbours =
        (rt_neighbours){neighbour_count, row_indices, normalized_alpha,
                        term_count,      design,      problem->neighbours.ridge_penalty};
}

rtree_reason solve_local_problem(local_problem *problem)
{
    problem->theta = doubles((1 + problem->neighbours.term_count) * problem->score.output_count);
    problem->influence = doubles(problem->neighbours.row_count * problem->score.output_count);
    double *scratch =
        doubles(rt_score_get_scratch_size(&problem->score, problem->neighbours.row_count,
                                          problem->neighbours.term_count) -
                1);
    return rt_score_solve(&problem->score, &problem->neighbours, problem->theta, problem->influence,
                          scratch);
}
