/* Writing to descriptors, and the access rights and durability of a replaced file, on Linux. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "io/file.h"
#include "support/support.h"

static const char ACCESS_ACL[] = "system.posix_acl_access";
static constexpr uint32_t NO_ID = UINT32_MAX;

typedef struct acl {
    uint32_t version;
    struct {
        uint16_t tag, rights;
        uint32_t id;
    } entries[5];
} acl;

/* user::rw-, user:1001:rw-, group::r--, mask::rw-, other::--- */
static const acl shared_acl = {
    2, {{1, 6, NO_ID}, {2, 6, 1001}, {4, 4, NO_ID}, {16, 6, NO_ID}, {32, 0, NO_ID}}};

static int save_text(const char *path, const char *text)
{
    return rt_file_replace(path,
                           &(rtree_buffer){.bytes = (char *)text, .size = (int64_t)strlen(text)});
}

static int save_to_descriptor(int descriptor, const char *text)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/dev/fd/%d", descriptor);
    return save_text(path, text);
}

static void assert_contents(int descriptor, const char *expected)
{
    char actual[32] = "";
    ck_assert_int_ge(pread(descriptor, actual, sizeof actual - 1, 0), 0);
    ck_assert_str_eq(actual, expected);
}

static void leave_directory(void *name)
{
    (void)remove("model");
    if (chdir("..") == 0)
        (void)remove(name);
}

static void enter_new_directory(void)
{
    static char name[16];
    (void)snprintf(name, sizeof name, "file-XXXXXX");
    ck_assert(mkdtemp(name) && chdir(name) == 0);
    defer_free(name, leave_directory);
}

START_TEST(test_save_to_stdout_appends_to_log)
{
    enter_new_directory();
    int log = open("model", O_RDWR | O_CREAT | O_APPEND, 0600), original = dup(STDOUT_FILENO);
    ck_assert_int_eq(write(log, "before ", 7), 7);
    dup2(log, STDOUT_FILENO);
    int error_number = save_text("/dev/stdout", "model");
    dup2(original, STDOUT_FILENO);
    ck_assert_int_eq(error_number, 0);
    ck_assert_int_eq(write(log, " after", 6), 6);
    assert_contents(open("model", O_RDONLY), "before model after");
}
END_TEST

START_TEST(test_save_writes_to_descriptor_of_unlinked_file)
{
    enter_new_directory();
    int descriptor = open("model", O_RDWR | O_CREAT, 0600);
    ck_assert_int_eq(save_to_descriptor(open("model", O_RDONLY), "text"), EBADF);
    unlink("model");
    ck_assert_int_eq(pwrite(descriptor, "a longer old model", 18, 0), 18);
    ck_assert_int_eq(save_to_descriptor(descriptor, "model"), 0);
    assert_contents(descriptor, "model");
    close(descriptor);
    ck_assert_int_eq(save_to_descriptor(descriptor, "model"), ENOENT);
}
END_TEST

START_TEST(test_save_to_closed_pipe_or_socket_fails_without_signal)
{
    int ends[2];
    ck_assert_int_eq(_i ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends), 0);
    (void)signal(SIGPIPE, SIG_DFL);
    ck_assert_int_eq(save_to_descriptor(ends[1], "model"), 0);
    close(ends[0]);
    ck_assert_int_eq(save_to_descriptor(ends[1], "model"), EPIPE);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    ck_assert(!sigismember(&mask, SIGPIPE));
}
END_TEST

START_TEST(test_save_waits_for_non_blocking_pipe)
{
    constexpr int SIZE = 1 << 20;
    int ends[2];
    char *text = memset(doubles(SIZE), 'x', SIZE);
    ck_assert(pipe(ends) == 0 && fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(save_to_descriptor(ends[1], text));
    close(ends[1]);
    int64_t total = 0;
    for (ssize_t count = 1; count > 0; total += count)
        count = read(ends[0], text, 512);
    waitpid(child, nullptr, 0);
    ck_assert_int_eq(total, SIZE);
}
END_TEST

/* Returns false on a file system without ACLs. */
static bool set_acl(const char *path, const char *name)
{
    bool is_set = setxattr(path, name, &shared_acl, sizeof shared_acl, 0) == 0;
    ck_assert(is_set || errno == ENOTSUP);
    return is_set;
}

START_TEST(test_save_keeps_acl_and_user_attributes)
{
    enter_new_directory();
    ck_assert_int_eq(save_text("model", "old"), 0);
    if (!set_acl("model", ACCESS_ACL))
        return;
    bool has_attribute = setxattr("model", "user.origin", "x", 1, 0) == 0;
    ck_assert_int_eq(save_text("model", "new"), 0);
    acl actual;
    ck_assert_int_eq(getxattr("model", ACCESS_ACL, &actual, sizeof actual), sizeof actual);
    ck_assert_mem_eq(&actual, &shared_acl, sizeof actual);
    ck_assert_int_eq(getxattr("model", "user.origin", nullptr, 0) == 1, has_attribute);
}
END_TEST

START_TEST(test_replaced_file_does_not_inherit_default_acl)
{
    enter_new_directory();
    ck_assert(save_text("model", "old") == 0 && chmod("model", 0640) == 0);
    if (!set_acl(".", "system.posix_acl_default"))
        return;
    ck_assert_int_eq(save_text("model", "new"), 0);
    struct stat file;
    ck_assert(getxattr("model", ACCESS_ACL, nullptr, 0) < 0 && errno == ENODATA);
    ck_assert(stat("model", &file) == 0 && (file.st_mode & 0777) == 0640);
}
END_TEST

/* In a child with these IDs, optionally saves, and returns its R_OK and W_OK rights to the file. */
static int get_rights_as(uid_t user, gid_t group, bool saves)
{
    pid_t child = fork();
    if (child == 0) {
        if (setgroups(0, nullptr) || setgid(group) || setuid(user) ||
            (saves && save_text("model", "new")))
            _exit(100);
        _exit((access("model", R_OK) ? 0 : R_OK) | (access("model", W_OK) ? 0 : W_OK));
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

/* Changing IDs needs root. */
START_TEST(test_save_by_another_user_keeps_everyones_rights)
{
    enter_new_directory();
    ck_assert(chmod(".", 0777) == 0 && save_text("model", "old") == 0);
    if (geteuid() != 0 || chown("model", 1000, 2000) != 0 || !set_acl("model", ACCESS_ACL))
        return;
    ck_assert_int_eq(get_rights_as(1001, 2001, true), R_OK | W_OK);
    ck_assert_int_eq(get_rights_as(1000, 2000, false), R_OK | W_OK);
    ck_assert_int_eq(get_rights_as(1002, 2000, false), R_OK);
    ck_assert_int_eq(get_rights_as(1003, 2001, false), 0);
    assert_contents(open("model", O_RDONLY), "new");
}
END_TEST

/* One letter for each fsync: f for a file, and d for a directory after the rename. */
static char sync_log[8];

int record_sync(int descriptor) __asm__("__wrap_fsync");
int record_sync(int descriptor)
{
    struct stat file;
    size_t length = strlen(sync_log);
    bool is_directory = fstat(descriptor, &file) == 0 && S_ISDIR(file.st_mode);
    if (length + 1 < sizeof sync_log && is_directory == (access("model", F_OK) == 0))
        sync_log[length] = is_directory ? 'd' : 'f';
    return 0;
}

START_TEST(test_save_syncs_file_before_rename_and_directory_after)
{
    enter_new_directory();
    memset(sync_log, 0, sizeof sync_log);
    ck_assert_int_eq(save_text("model", "new"), 0);
    ck_assert_str_eq(sync_log, "fd");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_save_to_stdout_appends_to_log);
    tcase_add_test(tests, test_save_writes_to_descriptor_of_unlinked_file);
    tcase_add_loop_test(tests, test_save_to_closed_pipe_or_socket_fails_without_signal, 0, 2);
    tcase_add_test(tests, test_save_waits_for_non_blocking_pipe);
    tcase_add_test(tests, test_save_keeps_acl_and_user_attributes);
    tcase_add_test(tests, test_replaced_file_does_not_inherit_default_acl);
    tcase_add_test(tests, test_save_by_another_user_keeps_everyones_rights);
    tcase_add_test(tests, test_save_syncs_file_before_rename_and_directory_after);
}
