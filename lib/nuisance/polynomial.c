#include "nuisance/polynomial.h"

#include "base/sort.h"

/* Writes the weighted mid-rank of each active row, from -1/2 to 1/2, to ranks[row]. Missing values
 * come first. `items` has a capacity of twice the row count. */
static void compute_ranks(const rt_ordered_rows *rows, const rtree_matrix *x, int32_t feature,
                          rt_sort_item *items, double *ranks)
{
    double total_weight = 0, cumulative_weight = 0;
    for (int32_t i = 0; i < rows->row_count; i++) {
        items[i] =
            (rt_sort_item){rt_get_sort_key(rt_matrix_get(x, rows->row_indices[i], feature)), i};
        total_weight += rows->weights[i];
    }
    rt_sort_items(items, items + rows->row_count, rows->row_count);
    for (int64_t begin = 0, end = 0; begin < rows->row_count; begin = end) {
        double previous_weight = cumulative_weight;
        while (end < rows->row_count && items[end].key == items[begin].key)
            cumulative_weight += rows->weights[items[end++].index];
        for (int64_t i = begin; i < end; i++)
            ranks[rows->row_indices[items[i].index]] =
                ((previous_weight + cumulative_weight) / total_weight - 1) / 2;
    }
}

typedef struct monomial_builder {
    rt_linear_model *model;
    int64_t row_count, remaining_count;
    double *product; /* by data row */
} monomial_builder;

/* `second` and `third` may be nullptr. */
static void push_monomial(monomial_builder *builder, const double *first, const double *second,
                          const double *third)
{
    if (builder->remaining_count-- <= 0)
        return;
    for (int64_t row = 0; row < builder->row_count; row++)
        builder->product[row] = first[row] * (second ? second[row] : 1) * (third ? third[row] : 1);
    rtree_matrix column = rt_matrix_wrap(builder->product, builder->row_count, 1);
    (void)rt_linear_model_push(builder->model, &column, 0);
}

bool rt_push_polynomial_terms(rt_linear_model *model, const rtree_matrix *x,
                              const int32_t *features, int feature_count, int64_t max_term_count)
{
    rt_arena arena = {};
    monomial_builder builder = {model, x->rows, max_term_count, RT_NEW(&arena, double, x->rows)};
    rt_sort_item *items = RT_NEW(&arena, rt_sort_item, 2 * model->rows.row_count);
    double *ranks[RT_MAX_POLYNOMIAL_FEATURES];
    for (int a = 0; a < feature_count; a++)
        ranks[a] = RT_NEW_ZERO(&arena, double, x->rows);
    if (arena.failed) {
        rt_arena_free(&arena);
        return false;
    }
    for (int a = 0; a < feature_count; a++) {
        compute_ranks(&model->rows, x, features[a], items, ranks[a]);
        push_monomial(&builder, ranks[a], nullptr, nullptr);
    }
    for (int a = 0; a < feature_count; a++)
        for (int b = 0; b <= a; b++)
            push_monomial(&builder, ranks[a], ranks[b], nullptr);
    for (int a = 0; a < feature_count; a++)
        for (int b = 0; b <= a; b++)
            for (int c = 0; c <= b; c++)
                push_monomial(&builder, ranks[a], ranks[b], ranks[c]);
    rt_arena_free(&arena);
    return true;
}
