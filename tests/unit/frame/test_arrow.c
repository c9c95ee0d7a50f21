/* The import of well-formed and malformed Arrow structures. */
#include <stdio.h>

#include "support/arrow.h"

static const char *const TEXT_FORMATS[] = {"u", "U", "vu"};
/* In ascending order. A string view holds at most 12 bytes inline. */
static const char *const LEVELS[] = {"", "a", "twelve bytes", "twelve bytes+", "é"};

static const struct {
    const char *format;
    int64_t stored[4];
    double expected;
    rtree_column_kind kind;
} conversions[] = {
    {"b", {1}, 1, RTREE_COLUMN_NUMERIC},
    {"c", {-3}, -3, RTREE_COLUMN_NUMERIC},
    {"C", {-3}, 253, RTREE_COLUMN_NUMERIC},
    {"s", {-3}, -3, RTREE_COLUMN_NUMERIC},
    {"S", {-3}, 65533, RTREE_COLUMN_NUMERIC},
    {"i", {-3}, -3, RTREE_COLUMN_NUMERIC},
    {"I", {-3}, 0x1p32 - 3, RTREE_COLUMN_NUMERIC},
    {"l", {-3}, -3, RTREE_COLUMN_NUMERIC},
    {"L", {INT64_MIN}, 0x1p63, RTREE_COLUMN_NUMERIC},
    {"e", {0xc100}, -2.5, RTREE_COLUMN_NUMERIC},
    {"e", {3}, 0x3p-24, RTREE_COLUMN_NUMERIC},
    {"f", {0x40200000}, 2.5, RTREE_COLUMN_NUMERIC},
    {"g", {0x4004000000000000}, 2.5, RTREE_COLUMN_NUMERIC},
    {"d:5,2,32", {-1234}, -12.34, RTREE_COLUMN_NUMERIC},
    {"d:5,-2,64", {12}, 1200, RTREE_COLUMN_NUMERIC},
    {"d:20,1", {-15, -1}, -1.5, RTREE_COLUMN_NUMERIC},
    {"d:50,0,256", {0, 0, -1, -1}, -0x1p128, RTREE_COLUMN_NUMERIC},
    {"tdD", {-2}, -172800, RTREE_COLUMN_DATETIME},
    {"tdm", {86400000}, 86400, RTREE_COLUMN_DATETIME},
    {"tss:", {7}, 7, RTREE_COLUMN_DATETIME},
    {"tsn:Europe/Paris", {1500000000}, 1.5, RTREE_COLUMN_DATETIME},
    {"ttm", {1500}, 1.5, RTREE_COLUMN_DURATION},
    {"tDu", {-1500000}, -1.5, RTREE_COLUMN_DURATION},
};

START_TEST(test_formats_convert_to_numbers_or_seconds)
{
    char unaligned[33];
    memcpy(unaligned + 1, conversions[_i].stored, 32);
    rtree_frame *frame = import_frame(create_column("x", conversions[_i].format, unaligned + 1, 1));
    ck_assert_double_eq(get_frame_value(frame, 0, 0), conversions[_i].expected);
    ck_assert_int_eq(rtree_schema_get_column_kind(rtree_frame_get_schema(frame), 0),
                     conversions[_i].kind);
}
END_TEST

enum { ROW_COUNT = 60, LEVEL_COUNT = 5 };

/* A number, a string and a dictionary column, which all hold `codes`; -1 is a null. Each array has
 * its own offset, and the dictionary its own order. */
static arrow_column create_coded_batch(const int *codes, int64_t row_count, const char *text_format,
                                       rt_random *random)
{
    int64_t padding = (int64_t)(rt_random_bits(random) % 11), length = padding + row_count;
    int rotation = (int)(rt_random_bits(random) % LEVEL_COUNT);
    double *numbers = doubles(length);
    int16_t *indices = (void *)doubles(length);
    const char **texts = (const char **)doubles(length), *entries[LEVEL_COUNT + 1] = {};
    for (int level = 0; level < LEVEL_COUNT; level++)
        entries[(level + rotation) % LEVEL_COUNT] = LEVELS[level];
    arrow_column columns[3] = {create_column("number", "g", numbers, length),
                               create_column("dictionary", "s", indices, length)};
    for (int64_t row = 0; row < row_count; row++) {
        int code = codes[row];
        numbers[padding + row] = code;
        texts[padding + row] = code < 0 ? nullptr : LEVELS[code];
        /* A null is a null entry, or a null index whose value is out of range. */
        indices[padding + row] =
            (int16_t)(code >= 0 ? (code + rotation) % LEVEL_COUNT : LEVEL_COUNT + row % 2);
        if (code < 0)
            set_null(columns[0], padding + row);
        if (code < 0 && row % 2)
            set_null(columns[1], padding + row);
    }
    create_dictionary_column(columns[1],
                             create_text_column("", text_format, entries, LEVEL_COUNT + 1), false);
    columns[2] = create_text_column("text", text_format, texts, length);
    int64_t child_offset = padding / 2;
    for (int j = 0; j < 3; j++)
        columns[j] = slice_column(columns[j], child_offset, length - child_offset);
    return slice_column(create_batch(columns, 3), padding - child_offset, row_count);
}

START_TEST(test_result_is_independent_of_chunks_offsets_and_dictionaries)
{
    rt_random random = {(uint64_t)_i};
    int codes[ROW_COUNT];
    for (int row = 0; row < ROW_COUNT; row++)
        codes[row] = row < LEVEL_COUNT ? LEVEL_COUNT - 1 - row
                                       : (int)(rt_random_bits(&random) % (LEVEL_COUNT + 1)) - 1;
    arrow_column chunks[8];
    for (int i = 0, first_row = 0; i < 8; i++) {
        int row_count = i < 7 ? (int)(rt_random_bits(&random) % 9) : ROW_COUNT - first_row;
        chunks[i] = create_coded_batch(codes + first_row, row_count, TEXT_FORMATS[_i % 3], &random);
        first_row += row_count;
    }
    rtree_frame *frame = nullptr;
    OK(import_chunks(chunks, 8, &frame));
    ck_assert_int_eq(rtree_frame_get_matrix(frame)->rows, ROW_COUNT);
    for (int j = 0; j < 3; j++) {
        for (int row = 0; row < ROW_COUNT; row++)
            ck_assert_double_eq(fmax(get_frame_value(frame, row, j), -1), codes[row]);
        for (int level = 0; j > 0 && level < LEVEL_COUNT; level++)
            ck_assert_str_eq(rtree_schema_level_name(rtree_frame_get_schema(frame), j, level),
                             LEVELS[level]);
    }
}
END_TEST

START_TEST(test_null_batch_row_is_null_in_every_column)
{
    arrow_column batch = create_coded_batch((int[]){1, 2}, 2, "u", &(rt_random){});
    arrow_column whole = slice_column(batch, -batch.array->offset, 16);
    set_null(whole, batch.array->offset + 1);
    batch.array->null_count = 1;
    rtree_frame *frame = import_frame(batch);
    for (int j = 0; j < 3; j++)
        ck_assert(!isnan(get_frame_value(frame, 0, j)) && isnan(get_frame_value(frame, 1, j)));
}
END_TEST

static arrow_column create_ordered_chunk(const char *const *entries, int64_t entry_count)
{
    static const int8_t indices[] = {1};
    return create_dictionary_column(create_column("size", "c", indices, 1),
                                    create_text_column("", "u", entries, entry_count), true);
}

START_TEST(test_ordered_dictionary_keeps_ranks_and_unused_levels)
{
    const char *const sizes[] = {"small", "medium", "large"}, *const reversed[] = {"large",
                                                                                   "small"};
    arrow_column chunks[] = {create_ordered_chunk(sizes, 2), create_ordered_chunk(sizes, 3),
                             create_ordered_chunk(reversed, 2)};
    rtree_frame *frame = nullptr;
    OK(import_chunks(chunks, 2, &frame));
    const rtree_schema *schema = rtree_frame_get_schema(frame);
    ck_assert_int_eq(rtree_schema_get_column_kind(schema, 0), RTREE_COLUMN_ORDERED);
    for (int level = 0; level < 3; level++)
        ck_assert_str_eq(rtree_schema_level_name(schema, 0, level), sizes[level]);
    FAILS(import_chunks(chunks, 3, &frame), RTREE_INVALID_DATA, "differ in the rank of \"small\"");
}
END_TEST

START_TEST(test_integer_levels_are_exact_and_in_numeric_order)
{
    const int64_t entries[] = {10, INT64_MAX, 9, INT64_MAX - 1};
    const char *const expected[] = {"9", "10", "9223372036854775806", "9223372036854775807"};
    rtree_frame *frame =
        import_frame(create_dictionary_column(create_column("id", "i", (int32_t[]){0, 1, 2, 3}, 4),
                                              create_column("", "l", entries, 4), false));
    for (int level = 0; level < 4; level++)
        ck_assert_str_eq(rtree_schema_level_name(rtree_frame_get_schema(frame), 0, level),
                         expected[level]);
    ck_assert_int_eq(rtree_frame_get_level_type(frame, 0), RTREE_LABEL_NUMBER);
}
END_TEST

/* Applies corruption `index` to a batch, and returns the expected message, or nullptr at the end.
 */
static const char *corrupt_batch(arrow_column batch, int index)
{
    struct ArrowSchema **fields = batch.schema->children;
    struct ArrowArray **arrays = batch.array->children, *dictionary = arrays[1]->dictionary;
    int64_t first_index = arrays[2]->offset + batch.array->offset;
    int32_t *offsets = (int32_t *)arrays[2]->buffers[1] + first_index;
    static const char extension[] = "\1\0\0\0\24\0\0\0ARROW:extension:name\6\0\0\0period";
    // clang-format off
    switch (index) {
    case 0: batch.schema->release = nullptr; return "schema has been released";
    case 1: batch.array->release = nullptr; return "chunk 0 is NULL or has been released";
    case 2: batch.array->n_children = 2; return "one child for each column";
    case 3: batch.array->offset = -1; return "offset out of range";
    case 4: batch.array->length = INT32_MAX; return "more than 536870912 rows";
    case 5: batch.schema->n_children = 0; return "schema has no columns";
    case 6: fields[1] = nullptr; return "child 1 of schema is NULL";
    case 7: fields[0]->format = "+l"; return "\"number\" has the Arrow format \"+l\"";
    case 8: fields[0]->format = "d:5,2,48"; return "the Arrow format \"d:5,2,48\"";
    case 9: fields[0]->format = nullptr; return "the format of column \"number\" is NULL";
    case 10: fields[0]->metadata = extension; return "the extension type \"period\"";
    case 11: fields[0]->name = "text"; return "two columns have the name \"text\"";
    case 12: fields[1]->format = "g"; return "must have integer indices";
    case 13: arrays[0] = nullptr; return "of column \"number\" is NULL";
    case 14: arrays[0]->length = 1; return "shorter than its record batch";
    case 15: arrays[0]->n_buffers = 1; return "wrong number of buffers";
    case 16: arrays[0]->buffers[1] = nullptr; return "NULL buffer of values";
    case 17: arrays[0]->null_count = 1; return "no validity bitmap";
    case 18: arrays[1]->dictionary = nullptr; return "the dictionary in chunk 0";
    case 19: dictionary->length = 0; return "its dictionary has 0 entries";
    case 20: offsets[0] = -1; return "offsets out of range";
    case 21: offsets[1] = 1000; return "offsets out of range";
    case 22: ((char *)arrays[2]->buffers[2])[offsets[0]] = '\0'; return "a NUL character";
    default: return nullptr;
    }
    // clang-format on
}

START_TEST(test_malformed_structures_are_refused_by_name)
{
    for (int index = 0;; index++) {
        arrow_column batch = create_coded_batch((int[]){1, 2, 3}, 3, "u", &(rt_random){});
        const char *expected = corrupt_batch(batch, index);
        if (!expected)
            break;
        rtree_frame *frame = nullptr;
        ck_assert_int_ne(import_chunks(&batch, 1, &frame), RTREE_OK);
        ck_assert_msg(!frame && strstr(err.message, expected), "%d: %s", index, err.message);
    }
}
END_TEST

/* The sanitizers detect a read outside a buffer. The last string offset gives the size of the data
 * buffer, and so it stays valid. */
START_TEST(test_random_offsets_views_and_indices_stay_in_bounds)
{
    rt_random random = {(uint64_t)_i};
    int refusal_count = 0;
    for (int trial = 0; trial < 100; trial++) {
        arrow_column batch = create_coded_batch((int[]){3, 1, 3, 2}, 4, TEXT_FORMATS[_i], &random);
        struct ArrowArray *array = batch.array->children[1 + trial % 2];
        int64_t width = trial % 2 ? 4 << _i : 2;
        uint8_t *bytes =
            (uint8_t *)array->buffers[1] + (array->offset + batch.array->offset) * width;
        bytes[rt_random_bits(&random) % (uint64_t)(4 * width)] = (uint8_t)rt_random_bits(&random);
        rtree_frame *frame = nullptr;
        rtree_status status = import_chunks(&batch, 1, &frame);
        ck_assert(status == RTREE_OK || status == RTREE_INVALID_DATA);
        refusal_count += status != RTREE_OK;
    }
    ck_assert_int_gt(refusal_count, 50);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_formats_convert_to_numbers_or_seconds, 0,
                        sizeof conversions / sizeof *conversions);
    tcase_add_loop_test(tests, test_result_is_independent_of_chunks_offsets_and_dictionaries, 0,
                        12);
    tcase_add_test(tests, test_null_batch_row_is_null_in_every_column);
    tcase_add_test(tests, test_ordered_dictionary_keeps_ranks_and_unused_levels);
    tcase_add_test(tests, test_integer_levels_are_exact_and_in_numeric_order);
    tcase_add_test(tests, test_malformed_structures_are_refused_by_name);
    tcase_add_loop_test(tests, test_random_offsets_views_and_indices_stay_in_bounds, 0, 3);
}
