#include "math/random.h"
#include "support/support.h"

START_TEST(test_generator_matches_splitmix64)
{
    rt_random random = {1234567};
    ck_assert_uint_eq(rt_random_bits(&random), UINT64_C(6457827717110365317));
    ck_assert_uint_eq(rt_random_bits(&random), UINT64_C(3203168211198807973));
    ck_assert_uint_eq(rt_random_bits(&random), UINT64_C(9817491932198370423));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_generator_matches_splitmix64);
}
