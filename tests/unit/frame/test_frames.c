/* Frames as training data and as queries. */
#include "data/data.h"
#include "support/arrow.h"

static const char *const COLORS[] = {"red", "blue", "green"};

static void free_data(void *data)
{
    rtree_data_free(data);
}

/* The features are "color", with the levels blue, green and red, and "day". */
static rtree_data *create_training_data(rtree_frame **frame)
{
    static const int32_t codes[] = {0, 1, 2};
    static const int64_t identifiers[] = {INT64_MAX, INT64_MAX - 1, 0};
    const arrow_column columns[] = {
        create_column("day", "tdD", codes, 3), create_text_column("class", "vu", COLORS, 3),
        create_column("id", "l", identifiers, 3), create_column("__index_level_0__", "i", codes, 3),
        create_dictionary_column(create_column("color", "i", codes, 3),
                                 create_text_column("", "u", COLORS, 3), false)};
    *frame = import_frame(create_batch(columns, 5));
    rtree_data *data = nullptr;
    OK(rtree_data_create_from_frame(*frame, (const char *[]){"color", "day"}, 2, &data, &err));
    defer_free(data, free_data);
    OK(rtree_data_set_from_frame(data, "outcome", *frame, (const char *[]){"class"}, 1, nullptr,
                                 &err));
    return data;
}

START_TEST(test_data_has_the_selected_columns_and_labels)
{
    rtree_frame *frame = nullptr;
    rtree_data *data = create_training_data(&frame);
    ck_assert_int_eq(rtree_frame_get_matrix(frame)->cols, 4);
    ck_assert_str_eq(rtree_schema_column_name(&data->schema, 0), "color");
    ck_assert_int_eq(rtree_schema_get_column_kind(&data->schema, 1), RTREE_COLUMN_DATETIME);
    ck_assert_str_eq(rtree_schema_get_role_name(&data->schema, "outcome", 0), "class");
    for (int row = 0; row < 3; row++) {
        int64_t level = (int64_t)rt_matrix_get(&data->x, row, 0);
        int64_t label = (int64_t)data->roles[RT_ROLE_OUTCOME].values[row];
        ck_assert_str_eq(rtree_schema_level_name(&data->schema, 0, level), COLORS[row]);
        ck_assert_str_eq(rtree_schema_get_label(&data->schema, "outcome", label), COLORS[row]);
        ck_assert_double_eq(rt_matrix_get(&data->x, row, 1), 86400 * row);
    }
    OK(rtree_data_set_from_frame(data, "cluster", frame, (const char *[]){"class"}, 1, nullptr,
                                 &err));
}
END_TEST

START_TEST(test_ambiguous_columns_are_refused)
{
    rtree_frame *frame = nullptr;
    rtree_data *data = create_training_data(&frame), *other = nullptr;
    const char *text[] = {"class"}, *identifier[] = {"id"}, *repeated[] = {"day", "day"};
    FAILS(rtree_data_create_from_frame(frame, nullptr, 0, &other, &err), RTREE_INVALID_DATA,
          "column \"class\" is text");
    FAILS(rtree_data_create_from_frame(frame, repeated, 2, &other, &err), RTREE_INVALID_ARGUMENT,
          "names has \"day\" twice");
    FAILS(rtree_data_create_from_frame(frame, (const char *[]){"age"}, 1, &other, &err),
          RTREE_INVALID_DATA, "no column \"age\"");
    FAILS(rtree_data_set_from_frame(data, "weight", frame, text, 1, nullptr, &err),
          RTREE_INVALID_DATA, "column \"class\" must be numeric, but has \"blue\"");
    FAILS(rtree_data_set_from_frame(data, "cluster", frame, identifier, 1, nullptr, &err),
          RTREE_INVALID_DATA, "integers of 2^53 or more");
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit(data, nullptr, &tree, &err), RTREE_INVALID_DATA,
          "the mean score needs a numeric outcome, but it has 3 text labels, such as \"blue\"");
}
END_TEST

START_TEST(test_query_is_matched_by_column_and_level_name)
{
    rtree_frame *training = nullptr, *encoded = nullptr;
    rtree_data *data = create_training_data(&training);
    const arrow_column columns[] = {
        create_column("day", "tsm:UTC", (int64_t[]){1000, 2000, 3000}, 3),
        create_column("unused", "b", (uint8_t[]){0}, 3),
        create_text_column("color", "U", (const char *[]){"red", "pink", nullptr}, 3)};
    OK(rtree_frame_encode(import_frame(create_batch(columns, 3)), &data->schema, &encoded, &err));
    ck_assert_str_eq(err.message, "column \"color\" has levels not seen in training in 1 rows; the "
                                  "first is row 1");
    ck_assert_double_eq(get_frame_value(encoded, 0, 0), 2);
    ck_assert_double_eq(get_frame_value(encoded, 1, 0), -1);
    ck_assert_double_nan(get_frame_value(encoded, 2, 0));
    ck_assert_double_eq(get_frame_value(encoded, 2, 1), 3);
    rtree_frame_free(encoded);
    FAILS(rtree_frame_encode(import_frame(create_batch(columns, 2)), &data->schema, &encoded, &err),
          RTREE_INVALID_DATA, "no column \"color\"");
    columns[0].schema->format = "tDm";
    FAILS(rtree_frame_encode(import_frame(create_batch(columns, 3)), &data->schema, &encoded, &err),
          RTREE_INVALID_DATA, "\"day\" was a date in training, but is a duration");
}
END_TEST

START_TEST(test_unnamed_model_matches_by_position_and_code)
{
    rtree_data *data = create_data(doubles(1), 1, 1, doubles(1));
    OK(rtree_data_set_levels(data, 0, nullptr, 12, &err));
    const arrow_column columns[] = {create_column("a", "g", (double[]){11, 0.5}, 2),
                                    create_column("b", "g", doubles(2), 2)};
    rtree_frame *encoded = nullptr;
    OK(rtree_frame_encode(import_frame(columns[0]), &data->schema, &encoded, &err));
    ck_assert_double_eq(get_frame_value(encoded, 0, 0), 11);
    ck_assert_double_eq(get_frame_value(encoded, 1, 0), -1);
    rtree_frame_free(encoded);
    FAILS(rtree_frame_encode(import_frame(create_batch(columns, 2)), &data->schema, &encoded, &err),
          RTREE_INVALID_DATA, "frame has 2 columns, but the model was fitted on 1");
}
END_TEST

START_TEST(test_new_data_uses_the_labels_of_the_model)
{
    rtree_frame *frame = nullptr;
    const rtree_schema *schema = &create_training_data(&frame)->schema;
    rtree_data *data = create_data(doubles(1), 1, 1, doubles(1));
    frame = import_frame(create_text_column("class", "u", COLORS, 1));
    OK(rtree_data_set_from_frame(data, "outcome", frame, nullptr, 0, schema, &err));
    ck_assert_double_eq(data->roles[RT_ROLE_OUTCOME].values[0], 2);
    frame = import_frame(create_text_column("class", "u", (const char *[]){"pink"}, 1));
    FAILS(rtree_data_set_from_frame(data, "outcome", frame, nullptr, 0, schema, &err),
          RTREE_INVALID_DATA, "in row 0 is not one of the model's labels");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_data_has_the_selected_columns_and_labels);
    tcase_add_test(tests, test_ambiguous_columns_are_refused);
    tcase_add_test(tests, test_query_is_matched_by_column_and_level_name);
    tcase_add_test(tests, test_unnamed_model_matches_by_position_and_code);
    tcase_add_test(tests, test_new_data_uses_the_labels_of_the_model);
}
