#include "io/container.h"
#include "support/support.h"

#ifndef _WIN32
#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

/* A minimal model: a list of numbers. */
typedef struct list {
    rt_arena arena;
    int64_t count;
    const double *values;
} list;

static void write_list(const void *model, rtree_buffer *out)
{
    const list *numbers = model;
    rt_write_count(out, numbers->count);
    rt_write_doubles(out, numbers->values, numbers->count);
}

static void *read_list(rt_reader *in)
{
    list *numbers = rt_reader_allocate(in, 1, sizeof *numbers, 1, "list");
    if (numbers) {
        numbers->count = rt_read_count(in, 0, INT64_MAX, "count");
        numbers->values = rt_read_doubles(in, numbers->count, "count");
    }
    return numbers;
}

static const rt_codec codec = {RT_KIND_TREE, write_list, read_list};

static rtree_status save(int64_t count, const char *path)
{
    return rt_save_file(&codec, &(list){.count = count, .values = doubles(count)}, path, &err);
}

static int64_t load_list_count(const char *path)
{
    void *model = nullptr;
    OK(rt_load_file(&codec, path, &model, &err));
    int64_t count = ((list *)model)->count;
    rt_arena_free(model);
    return count;
}

enum { SIZE = RT_HEADER_SIZE + 1 + 5 * 8 + RT_CHECKSUM_SIZE };

/* The buffer has spare capacity. */
static unsigned char *serialize_list(void)
{
    rtree_buffer *stored = nullptr;
    OK(rt_save_buffer(&codec, &(list){.count = 5, .values = doubles(5)}, &stored, &err));
    ck_assert_int_eq(stored->size, SIZE);
    unsigned char *bytes = memcpy(doubles(SIZE), stored->bytes, SIZE);
    rtree_buffer_free(stored);
    return bytes;
}

static rtree_status load(const void *bytes, int64_t size)
{
    void *model = &model;
    rtree_status status = rt_load_buffer(&codec, bytes, size, &model, &err);
    ck_assert((model != nullptr) == (status == RTREE_OK));
    if (model)
        rt_arena_free(model);
    return status;
}

START_TEST(test_load_rejects_truncations_and_bit_flips)
{
    unsigned char *bytes = serialize_list();
    OK(load(bytes, SIZE));
    for (int size = 0; size < SIZE; size++)
        FAILS(load(bytes, size), RTREE_INVALID_MODEL, "truncated");
    for (int bit = 0; bit < 8 * SIZE; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        FAILS(load(bytes, SIZE), RTREE_INVALID_MODEL, "model");
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}
END_TEST

START_TEST(test_load_errors_have_distinct_messages)
{
    unsigned char *bytes = serialize_list();
    FAILS(load("x,y\n1,2\n", 8), RTREE_INVALID_MODEL, "not an rtree model");
    FAILS(load(bytes, SIZE + 1), RTREE_INVALID_MODEL, "more follows");
    bytes[RT_VERSION_OFFSET]++;
    FAILS(load(bytes, SIZE), RTREE_INVALID_MODEL, "newer rtree");
    rt_container_seal(bytes, SIZE, RT_KIND_FOREST, RT_FORMAT_VERSION);
    FAILS(load(bytes, SIZE), RTREE_INVALID_MODEL, "is a forest, not a tree");
    rt_container_seal(bytes, SIZE + 1, RT_KIND_TREE, RT_FORMAT_VERSION);
    FAILS(load(bytes, SIZE + 1), RTREE_INVALID_MODEL, "invalid length");
    bytes[RT_HEADER_SIZE]++;
    rt_container_seal(bytes, SIZE, RT_KIND_TREE, RT_FORMAT_VERSION);
    FAILS(load(bytes, SIZE), RTREE_INVALID_MODEL, "invalid count");
    FAILS(load(nullptr, 1), RTREE_INVALID_ARGUMENT, "NULL");
    FAILS(load(bytes, -1), RTREE_INVALID_ARGUMENT, "negative");
}
END_TEST

START_TEST(test_save_replaces_file_with_any_name)
{
    const char *path = _i ? "modèle-木.rtree" : "./replaced.rtree";
    OK(save(3, path));
    OK(save(50000, path));
    ck_assert_int_eq(load_list_count(path), 50000);
}
END_TEST

START_TEST(test_io_error_names_path_and_cause)
{
    void *model = nullptr;
    FAILS(save(1, "absent/a"), RTREE_IO_ERROR, "cannot write \"absent/a\": No such file");
    FAILS(save(1, "."), RTREE_IO_ERROR, "cannot write");
    FAILS(save(1, ""), RTREE_IO_ERROR, "cannot write");
    FAILS(rt_load_file(&codec, "absent", &model, &err), RTREE_IO_ERROR, "cannot read \"absent\"");
    FAILS(rt_load_file(&codec, ".", &model, &err), RTREE_IO_ERROR, "cannot read");
    char path[200] = "";
    memset(path, 'a', sizeof path - 1);
    FAILS(rt_load_file(&codec, path, &model, &err), RTREE_IO_ERROR, "aaa\": No such file");
}
END_TEST

#ifndef _WIN32
static int count_directory_entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count - 2;
}

/* Past a limit on file size a write fails, and raises SIGXFSZ, which by default kills the process.
 */
START_TEST(test_interrupted_save_preserves_old_file)
{
    char directory[] = "saves-XXXXXX", path[32];
    (void)snprintf(path, sizeof path, "%s/model", mkdtemp(directory));
    OK(save(3, path));
    pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGXFSZ, _i ? SIG_DFL : SIG_IGN);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096});
        _exit(save(50000, path));
    }
    int status = 0;
    waitpid(child, &status, 0);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == RTREE_IO_ERROR);
    ck_assert_int_eq(load_list_count(path), 3);
    ck_assert_int_eq(count_directory_entries(directory), 1);
}
END_TEST

START_TEST(test_save_follows_links_and_keeps_permissions)
{
    (void)remove("link.rtree");
    (void)remove("linked.rtree");
    ck_assert_int_eq(symlink("linked.rtree", "link.rtree"), 0);
    OK(save(1, "link.rtree"));
    ck_assert_int_eq(chmod("linked.rtree", 0640), 0);
    OK(save(2, "link.rtree"));
    struct stat file;
    ck_assert_int_eq(stat("linked.rtree", &file), 0);
    ck_assert_int_eq(file.st_mode & 0777, 0640);
    ck_assert_int_eq(load_list_count("linked.rtree"), 2);
    (void)remove("loop.rtree");
    ck_assert_int_eq(symlink("loop.rtree", "loop.rtree"), 0);
    FAILS(save(1, "loop.rtree"), RTREE_IO_ERROR, "symbolic links");
}
END_TEST

START_TEST(test_model_round_trips_through_pipe)
{
    (void)remove("pipe.rtree");
    ck_assert_int_eq(mkfifo("pipe.rtree", 0600), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(save(50000, "pipe.rtree"));
    ck_assert_int_eq(load_list_count("pipe.rtree"), 50000);
    waitpid(child, nullptr, 0);
}
END_TEST
#endif

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_load_rejects_truncations_and_bit_flips);
    tcase_add_test(tests, test_load_errors_have_distinct_messages);
    tcase_add_loop_test(tests, test_save_replaces_file_with_any_name, 0, 2);
    tcase_add_test(tests, test_io_error_names_path_and_cause);
#ifndef _WIN32
    tcase_add_loop_test(tests, test_interrupted_save_preserves_old_file, 0, 2);
    tcase_add_test(tests, test_save_follows_links_and_keeps_permissions);
    tcase_add_test(tests, test_model_round_trips_through_pipe);
#endif
}
