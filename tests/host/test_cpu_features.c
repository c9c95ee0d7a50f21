/* Models must not depend on the code that the C library or rtree selects for the CPU. CTest runs
 * this suite twice: first with FMA and AVX2 disabled, where it writes each model to
 * SHARD_DIRECTORY, and then with the whole CPU, where it compares its own models with those. */
#include <stdio.h>

#include "base/buffer.h"
#include "host/fixture.h"

/* Enough rows that some argument of exp or log has a result that depends on FMA. */
static constexpr int ROW_COUNT = 600;

static bool is_writing_run(void)
{
    return getenv("RTREE_WRITE_SHARDS") != nullptr;
}

static void free_buffer(void *buffer)
{
    rtree_buffer_free(buffer);
}

static const rtree_buffer *save_to_buffer(const fixture *t, const void *model)
{
    rtree_buffer *stored = nullptr;
    OK(t->handle->save_buffer(model, &stored, &err));
    defer_free(stored, free_buffer);
    return stored;
}

/* Returns the model that the writing run saved, or nullptr in that run, which saves `model`. */
static void *exchange_model(const fixture *t, const void *model)
{
    char path[1024];
    (void)snprintf(path, sizeof path, "shards/%s.rtree", t->scenario.name);
    if (is_writing_run()) {
        OK(t->handle->save(model, path, &err));
        return nullptr;
    }
    void *loaded = nullptr;
    OK(t->handle->load(path, &loaded, &err));
    defer_free(loaded, t->handle->free);
    return loaded;
}

START_TEST(test_model_bytes_are_independent_of_cpu_features)
{
    fixture t = create_fixture(get_scenario(_i), ROW_COUNT, "bandwidth_rows=50");
    bool is_forest = t.handle == &handles[FOREST];
    const void *model = is_forest ? fit_tree_range(&t, 0, 6) : fit_fixture(&t);
    const void *other = exchange_model(&t, model);
    if (!other)
        return;
    const rtree_buffer *expected = save_to_buffer(&t, other), *actual = save_to_buffer(&t, model);
    ASSERT_SCENARIO(&t, actual->size == expected->size &&
                            memcmp(actual->bytes, expected->bytes, (size_t)actual->size) == 0);
    if (!is_forest)
        return;
    const rtree_forest *shards[] = {other, fit_tree_range(&t, 6, 10)};
    rtree_forest *merged = nullptr;
    ASSERT_SCENARIO(&t, rtree_forest_merge(shards, 2, &merged, &err) == RTREE_OK);
    rtree_forest_free(merged);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_model_bytes_are_independent_of_cpu_features, 0,
                        count_scenarios());
}
