#include "io/bytes.h"
#include "io/container.h"
#include "io/serialization.h"
#include "support/support.h"

static rtree_buffer out;
static rt_arena arena;

static void free_buffers(void *unused)
{
    (void)unused;
    rt_buffer_clear(&out);
    rt_arena_free(&arena);
}

static rt_reader create_reader(const void *bytes, int64_t size)
{
    defer_free(&out, free_buffers);
    return (rt_reader){
        bytes, (const unsigned char *)bytes + size, &arena, RTREE_OK, &err, RT_FORMAT_VERSION};
}

static rt_reader create_output_reader(void)
{
    return create_reader(out.bytes, out.size);
}

static uint64_t compute_text_checksum(const char *text)
{
    return rt_checksum((const unsigned char *)text, (int64_t)strlen(text));
}

START_TEST(test_checksum_matches_xxh64)
{
    ck_assert_uint_eq(compute_text_checksum(""), 0xef46db3751d8e999U);
    ck_assert_uint_eq(compute_text_checksum("abc"), 0x44bc2cf5ad770999U);
    ck_assert_uint_eq(compute_text_checksum("Nobody inspects the spammish repetition"),
                      0xfbcea83c8a378bf1U);
}
END_TEST

START_TEST(test_fields_match_format_specification)
{
    rt_write_count(&out, 300);
    rt_write_double(&out, 1);
    rt_write_ints(&out, (const int32_t[]){-1, 257}, 2);
    rt_write_string(&out, "a");
    rt_write_string(&out, nullptr);
    const unsigned char expected[] = {0xac, 2, 0, 0, 0, 0, 0, 0,   0xf0,
                                      0x3f, 5, 0, 0, 2, 1, 2, 'a', 0};
    rt_reader in = create_output_reader();
    ck_assert_int_eq(in.end - in.next, sizeof expected);
    ck_assert_mem_eq(in.next, expected, sizeof expected);
}
END_TEST

START_TEST(test_counts_round_trip)
{
    for (int shift = 0; shift < 64; shift++)
        rt_write_count(&out, INT64_MAX >> shift);
    rt_reader in = create_output_reader();
    for (int shift = 0; shift < 64; shift++)
        ck_assert_int_eq(rt_read_count(&in, 0, INT64_MAX, "count"), INT64_MAX >> shift);
    ck_assert(in.status == RTREE_OK && in.next == in.end);
}
END_TEST

START_TEST(test_integer_arrays_round_trip)
{
    rt_random random = rt_random_create_stream(1, "ints", _i);
    int32_t values[9] = {INT32_MIN, INT32_MAX};
    int count = _i % 10;
    for (int i = _i < 10 ? 2 : 0; i < count; i++)
        values[i] = (int32_t)((int64_t)rt_random_bits(&random) >> (32 + _i / 10 * 4));
    rt_write_ints(&out, values, count);
    rt_write_count(&out, 7);
    rt_reader in = create_output_reader();
    const int32_t *read = rt_read_ints(&in, count, INT32_MIN, INT32_MAX, "array");
    ck_assert_mem_eq(read, values, count * sizeof *values);
    ck_assert_int_eq(rt_read_count(&in, 0, 9, "count"), 7);
}
END_TEST

START_TEST(test_out_of_range_value_stops_reader)
{
    rt_write_ints(&out, (const int32_t[]){0, 5}, 2);
    rt_write_count(&out, 3);
    rt_write_double(&out, 1);
    rt_reader in = create_output_reader();
    ck_assert_ptr_null(rt_read_ints(&in, 2, 0, 4, "column"));
    ck_assert_int_eq(rt_read_count(&in, 1, 9, "count"), 1);
    ck_assert_double_eq(rt_read_double(&in), 0);
    FAILS(in.status, RTREE_INVALID_MODEL, "invalid column");
}
END_TEST

START_TEST(test_oversized_array_is_rejected_before_allocation)
{
    const int64_t counts[] = {-1, 17, INT64_MAX / 8 + 1, INT64_MAX};
    const unsigned char bytes[16] = {};
    rt_reader in[] = {create_reader(bytes, 16), create_reader(bytes, 16), create_reader(bytes, 16)};
    ck_assert_ptr_null(rt_read_doubles(&in[0], counts[_i], "array"));
    ck_assert_ptr_null(rt_read_ints(&in[1], counts[_i], 0, 1, "array"));
    ck_assert_ptr_null(rt_reader_allocate(&in[2], counts[_i], 8, 1, "array"));
    ck_assert(!arena.blocks && !arena.failed);
}
END_TEST

START_TEST(test_unterminated_count_and_embedded_nul_are_rejected)
{
    rt_reader in = create_reader("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 10);
    rt_read_count(&in, 0, INT64_MAX, "count");
    FAILS(in.status, RTREE_INVALID_MODEL, "invalid count");
    in = create_reader("\3a", 3);
    rt_read_string(&in);
    FAILS(in.status, RTREE_INVALID_MODEL, "invalid text");
}
END_TEST

START_TEST(test_options_round_trip)
{
    rt_write_options(&out, parse_options("seed=-3 mtry=2.5 score=quantile quantiles=0.7,0.2"));
    rt_reader in = create_output_reader();
    const rtree_options *options = rt_read_options(&in);
    OK(in.status);
    int64_t count = 0;
    ck_assert_int_eq(rt_option_get_int(options, RT_KEY_SEED), -3);
    ck_assert_double_eq(rt_option_get_double(options, RT_KEY_MTRY), 2.5);
    ck_assert(rt_option_equals(options, RT_KEY_SCORE, "quantile"));
    ck_assert_double_eq(rt_option_get_doubles(options, RT_KEY_QUANTILES, &count)[1], 0.2);
    ck_assert_int_eq(count, 2);
    ck_assert(!rt_option_is_set(options, RT_KEY_TREES));
}
END_TEST

START_TEST(test_stored_options_are_validated)
{
    const char *const cases[][3] = {{"seed", "trees", "trees is 0"},
                                    {"seed", "sprouts", "newer rtree"},
                                    {"seed", "seed", "order of options"}};
    for (int i = 0; i < 2; i++) {
        rt_write_string(&out, cases[_i][i]);
        rt_write_count(&out, RT_TYPE_INT);
        rt_write_uint64(&out, 0);
    }
    rt_write_string(&out, nullptr);
    rt_reader in = create_output_reader();
    ck_assert_ptr_null(rt_read_options(&in));
    FAILS(in.status, RTREE_INVALID_MODEL, cases[_i][2]);
}
END_TEST

START_TEST(test_schema_round_trips)
{
    rt_feature_info columns[] = {
        {.name = "år"},
        {.level_count = 2,
         .level_names = (const char *[]){"", "b"},
         .kind = RTREE_COLUMN_CATEGORICAL},
        {.name = "c", .ordered_level_count = 9, .kind = RTREE_COLUMN_ORDERED}};
    rt_write_schema(&out, &(rtree_schema){.feature_count = 3, .features = columns});
    rt_reader in = create_output_reader();
    rtree_schema schema = rt_read_schema(&in);
    ck_assert_str_eq(rtree_schema_column_name(&schema, 0), "år");
    ck_assert_ptr_null(rtree_schema_column_name(&schema, 1));
    ck_assert_str_eq(rtree_schema_level_name(&schema, 1, 0), "");
    ck_assert_int_eq(rtree_schema_levels(&schema, 2), 9);
    ck_assert_ptr_null(rtree_schema_level_name(&schema, 2, 0));
}
END_TEST

START_TEST(test_empty_schema_is_rejected)
{
    rt_write_schema(&out, &(rtree_schema){});
    rt_reader in = create_output_reader();
    rt_read_schema(&in);
    FAILS(in.status, RTREE_INVALID_MODEL, "number of columns");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_checksum_matches_xxh64);
    tcase_add_test(tests, test_fields_match_format_specification);
    tcase_add_test(tests, test_counts_round_trip);
    tcase_add_loop_test(tests, test_integer_arrays_round_trip, 0, 80);
    tcase_add_test(tests, test_out_of_range_value_stops_reader);
    tcase_add_loop_test(tests, test_oversized_array_is_rejected_before_allocation, 0, 4);
    tcase_add_test(tests, test_unterminated_count_and_embedded_nul_are_rejected);
    tcase_add_test(tests, test_options_round_trip);
    tcase_add_loop_test(tests, test_stored_options_are_validated, 0, 3);
    tcase_add_test(tests, test_empty_schema_is_rejected);
    tcase_add_test(tests, test_schema_round_trips);
}
