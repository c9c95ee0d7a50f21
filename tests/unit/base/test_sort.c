#include "base/sort.h"
#include "support/support.h"

START_TEST(test_argsort_is_stable_with_nan_first)
{
    static const int64_t sizes[] = {1, 24, 25, 300, 20000};
    rt_random random = rt_random_create_stream(1, "sort", _i);
    for (int size = 0; size < 5; size++) {
        double *values = doubles(sizes[size]);
        for (int64_t i = 0; i < sizes[size]; i++) {
            double z = normal(&random);
            const double kinds[] = {z, round(z), ldexp(z, rt_random_below(&random, 2000) - 1000),
                                    z > 1 ? NAN : 1e15 + z};
            values[i] = kinds[_i];
        }
        rt_arena arena = {};
        const int32_t *order = rt_argsort(values, 1, sizes[size], &arena);
        bool sorted = true;
        for (int64_t i = 1; i < sizes[size]; i++) {
            double a = values[order[i - 1]], b = values[order[i]];
            bool equal = a == b || (isnan(a) && isnan(b));
            sorted &= equal ? order[i - 1] < order[i] : isnan(a) || a < b;
        }
        ck_assert(sorted);
        rt_arena_free(&arena);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_argsort_is_stable_with_nan_first, 0, 4);
}
