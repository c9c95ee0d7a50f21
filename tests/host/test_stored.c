/* Stored models. tests/host/models holds a sample of each scenario, with its predictions: every
 * later version, on every platform, must open them. .ci/record writes those that are missing. */
#include <stdio.h>

#include "host/fixture.h"
#include "io/container.h"

typedef struct path {
    char text[1024];
} path;

/* The scenarios that release 1.0 had, which come first. */
static constexpr int FORMAT_1_SCENARIO_COUNT = 68;

typedef struct sample {
    fixture fixture;
    int format_version;
} sample;

/* The samples of format 1 come first, then those of format 2. */
static sample get_sample(int index)
{
    bool is_format_1 = index < FORMAT_1_SCENARIO_COUNT;
    scenario selected = get_scenario(is_format_1 ? index : index - FORMAT_1_SCENARIO_COUNT);
    return (sample){create_fixture(selected, TRAINING_ROW_COUNT, ""), is_format_1 ? 1 : 2};
}

static bool should_record(const sample *s)
{
    return getenv("RTREE_RECORD_MODELS") && s->format_version == RT_FORMAT_VERSION;
}

static path get_sample_path(const sample *s, const char *extension)
{
    path created;
    (void)snprintf(created.text, sizeof created.text, "%s/format%d/%s.%s", SAMPLE_MODELS,
                   s->format_version, s->fixture.scenario.name, extension);
    return created;
}

static bool file_exists(path file_path)
{
    FILE *file = fopen(file_path.text, "rb");
    return file && fclose(file) == 0;
}

/* `results` holds `count` estimates, then their standard errors. */
static void record_results(path file_path, const double *results, int64_t count)
{
    FILE *file = fopen(file_path.text, "wb");
    ck_assert_ptr_nonnull(file);
    for (int64_t i = 0; i < 2 * count; i++)
        (void)fprintf(file, "%.17g\n", isnan(results[i]) ? NAN : results[i]);
    ck_assert_int_eq(fclose(file), 0);
}

/* Standard errors, kernels and the scores below go through exp, erfc or the like, which release 1.0
 * took from libm. Its other estimates, and all later results, are the same on every platform. */
static double get_platform_tolerance(const sample *s, bool std_error)
{
    const scenario *selected = &s->fixture.scenario;
    const char *const scores[] = {"gaussian", "poisson", "bernoulli", "exponential", "gamma"};
    bool uses_libm = std_error || selected->handle == &handles[KERNEL];
    for (size_t i = 0; i < sizeof scores / sizeof *scores; i++)
        uses_libm |= strcmp(selected->score, scores[i]) == 0;
    return uses_libm && s->format_version == 1 ? 1e-10 : 0;
}

static void check_recorded_results(const sample *s, const char *extension, const double *results,
                                   int64_t count)
{
    const fixture *t = &s->fixture;
    path file_path = get_sample_path(s, extension);
    if (should_record(s) && !file_exists(file_path))
        record_results(file_path, results, count);
    FILE *file = fopen(file_path.text, "rb");
    ck_assert_ptr_nonnull(file);
    char line[64];
    for (int64_t i = 0; i < 2 * count; i++) {
        ASSERT_SCENARIO(t, fgets(line, sizeof line, file));
        double expected = strtod(line, nullptr), actual = results[i];
        double tolerance = get_platform_tolerance(s, i >= count) * fabs(expected);
        ck_assert_msg(isnan(expected) ? isnan(actual)
                                      : actual == expected || fabs(actual - expected) <= tolerance,
                      "%s.%s: result %d is %.17g, expected %.17g", t->scenario.name, extension,
                      (int)i, actual, expected);
    }
    ASSERT_SCENARIO(t, !fgets(line, sizeof line, file));
    (void)fclose(file);
}

static void *load_sample_model(const sample *s)
{
    const fixture *t = &s->fixture;
    path file_path = get_sample_path(s, "rtree");
    if (should_record(s) && !file_exists(file_path))
        OK(t->handle->save(fit_fixture(t), file_path.text, &err));
    void *model = nullptr;
    OK(t->handle->load(file_path.text, &model, &err));
    defer_free(model, t->handle->free);
    return model;
}

START_TEST(test_sample_models_give_recorded_predictions)
{
    sample s = get_sample(_i);
    fixture t = s.fixture;
    int64_t count = 0;
    const double *results = predict_queries(&t, load_sample_model(&s), &count);
    check_recorded_results(&s, "txt", results, count);
}
END_TEST

/* A loaded forest redraws its subsamples from its random streams, so this pins those streams. */
START_TEST(test_sample_forests_give_recorded_out_of_bag_results)
{
    sample s = get_sample(_i);
    fixture t = s.fixture;
    if (t.handle != &handles[FOREST])
        return;
    const rtree_forest *forest = load_sample_model(&s);
    int64_t count = 0;
    OK(rtree_forest_outputs_for(forest, t.query_options, &count, &err));
    count *= TRAINING_ROW_COUNT;
    double *results = doubles(2 * count);
    rtree_status status = rtree_forest_predict_oob(forest, t.data, t.query_options, results,
                                                   results + count, count, &err);
    if (status == RTREE_UNSUPPORTED) /* group_size=1 gives no standard errors */
        status = rtree_forest_predict_oob(forest, t.data, t.query_options, results, nullptr, count,
                                          &err);
    ASSERT_SCENARIO(&t, status == RTREE_OK);
    check_recorded_results(&s, "oob.txt", results, count);
}
END_TEST

/* Later defaults must not change the kind or the nuisance estimates of a stored random forest. A
 * boosted forest of format 1 is trained again, and the result can be extended in its turn. */
START_TEST(test_sample_forests_can_be_extended)
{
    sample s = get_sample(_i);
    fixture t = s.fixture;
    if (t.handle != &handles[FOREST])
        return;
    const rtree_forest *forest = load_sample_model(&s);
    bool is_boosted = rtree_forest_chain_length(forest) > 1;
    if (is_boosted && _i >= FORMAT_1_SCENARIO_COUNT)
        return;
    for (int pass = 0; pass <= is_boosted; pass++) {
        rtree_forest *extended = nullptr;
        ASSERT_SCENARIO(&t, rtree_forest_extend(forest, t.data, 4, t.query_options, &extended,
                                                &err) == RTREE_OK);
        defer_free(extended, t.handle->free);
        ck_assert_int_eq(strstr(err.message, "release 1.0") != nullptr, is_boosted && pass == 0);
        ck_assert_int_eq(rtree_forest_trees(extended), rtree_forest_trees(forest) + 4);
        ck_assert_int_eq(rtree_forest_chain_length(extended) > 1, is_boosted);
        forest = extended;
    }
}
END_TEST

static void release_buffer(void *stored)
{
    rtree_buffer_free(stored);
}

static rtree_buffer *save(const fixture *t, const void *model)
{
    rtree_buffer *stored = nullptr;
    OK(t->handle->save_buffer(model, &stored, &err));
    defer_free(stored, release_buffer);
    return stored;
}

START_TEST(test_loaded_model_is_bit_identical_in_every_call)
{
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "bandwidth_rows=20");
    void *model = fit_fixture(&t), *loaded = nullptr;
    const rtree_buffer *stored = save(&t, model);
    ASSERT_SCENARIO(&t,
                    t.handle->load_buffer(stored->bytes, stored->size, &loaded, &err) == RTREE_OK);
    defer_free(loaded, t.handle->free);
    call_context *before = create_call_context(&t, model), *after = create_call_context(&t, loaded);
    for (const call *entry = calls; entry->name; entry++) {
        run_call(before, entry);
        run_call(after, entry);
        ck_assert_msg(before->digest == after->digest && !after->violation, "%s, %s: %s",
                      t.scenario.name, entry->name,
                      after->violation ? after->violation : "differs");
    }
}
END_TEST

static void assert_same_bits(const fixture *t, const void *model, const void *other)
{
    int64_t count = 0;
    const double *expected = predict_queries(t, model, &count);
    const double *actual = predict_queries(t, other, &count);
    ASSERT_SCENARIO(t, memcmp(expected, actual, 2 * count * sizeof *actual) == 0);
}

START_TEST(test_stored_tree_ranges_merge_and_extend_to_full_forest)
{
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "");
    if (t.handle != &handles[FOREST])
        return;
    const void *expected = fit_fixture(&t);
    const rtree_buffer *stored = save(&t, fit_tree_range(&t, 6, 10));
    rtree_forest *first = fit_tree_range(&t, 0, 6), *last = nullptr, *created = nullptr;
    OK(rtree_forest_load_buffer(stored->bytes, stored->size, &last, &err));
    defer_free(last, t.handle->free);
    FAILS(rtree_forest_merge((const rtree_forest *[]){first, first}, 2, &created, &err),
          RTREE_INVALID_ARGUMENT, "tree");
    ASSERT_SCENARIO(&t, rtree_forest_merge((const rtree_forest *[]){last, first}, 2, &created,
                                           &err) == RTREE_OK);
    defer_free(created, t.handle->free);
    assert_same_bits(&t, expected, created);
    ASSERT_SCENARIO(&t, rtree_forest_extend(first, t.data, 10, t.query_options, &created, &err) ==
                            RTREE_OK);
    defer_free(created, t.handle->free);
    assert_same_bits(&t, expected, created);
}
END_TEST

START_TEST(test_load_rejects_mismatched_score_option)
{
    fixture t = create_fixture(find_scenario(_i, "poisson"), 60, "trees=2 bandwidth_rows=20");
    rtree_buffer *stored = save(&t, fit_fixture(&t));
    char *name = stored->bytes;
    while (memcmp(name, "poisson", 7) != 0)
        name++;
    for (int i = 0; i < 7; i++)
        name[i] = "density"[i];
    rt_container_seal((unsigned char *)stored->bytes, stored->size, stored->bytes[RT_KIND_OFFSET],
                      RT_FORMAT_VERSION);
    void *model = nullptr;
    FAILS(t.handle->load_buffer(stored->bytes, stored->size, &model, &err), RTREE_INVALID_MODEL,
          "corrupt");
}
END_TEST

/* The fuzzer in tests/fuzz goes further; this reaches every byte, on every platform. */
START_TEST(test_load_handles_corrupt_byte_with_valid_checksum)
{
    fixture t = create_fixture(get_scenario(_i), 60, "trees=2 bandwidth_rows=20");
    rtree_buffer *stored = save(&t, fit_fixture(&t));
    unsigned char *bytes = (unsigned char *)stored->bytes;
    call_context *s = create_call_context(&t, nullptr);
    s->x.rows = 1;
    for (int64_t position = RT_HEADER_SIZE; position < stored->size - RT_CHECKSUM_SIZE;
         position++) {
        unsigned char original = bytes[position];
        bytes[position] = position % 2 == _i % 2 ? 0xff : original + 1;
        rt_container_seal(bytes, stored->size, bytes[RT_KIND_OFFSET], RT_FORMAT_VERSION);
        void *model = nullptr;
        start_tracking(NEVER, NEVER);
        rtree_status status = t.handle->load_buffer(bytes, stored->size, &model, &err);
        int64_t peak = stop_tracking().peak;
        s->model = model;
        if (model)
            run_call(s, &calls[1]);
        t.handle->free(model);
        int64_t leaked = stop_tracking().live;
        if ((status != RTREE_OK && status != RTREE_INVALID_MODEL) || leaked || peak > 1 << 20)
            ck_abort_msg("%s, byte %d: status %d \"%s\", peak %.0f, leaked %d", t.scenario.name,
                         (int)position, status, err.message, (double)peak, (int)leaked);
        bytes[position] = original;
    }
}
END_TEST

void add_tests(TCase *tests)
{
    const int all = count_scenarios(), sample_count = FORMAT_1_SCENARIO_COUNT + all;
    tcase_add_loop_test(tests, test_sample_models_give_recorded_predictions, 0, sample_count);
    tcase_add_loop_test(tests, test_sample_forests_give_recorded_out_of_bag_results, 0,
                        sample_count);
    tcase_add_loop_test(tests, test_sample_forests_can_be_extended, 0, sample_count);
    tcase_add_loop_test(tests, test_stored_tree_ranges_merge_and_extend_to_full_forest, 0, all);
    tcase_add_loop_test(tests, test_load_rejects_mismatched_score_option, 0, HANDLE_COUNT);
    tcase_add_loop_test(tests, test_loaded_model_is_bit_identical_in_every_call, 0, all);
    tcase_add_loop_test(tests, test_load_handles_corrupt_byte_with_valid_checksum, 0, all);
}
