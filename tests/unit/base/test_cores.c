/* The CPU quota, read from fixture files, and the affinity mask. */
#define _GNU_SOURCE /* NOLINT: the feature macro for sched_getaffinity and nftw */
#include <errno.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/cores.h"
#include "support/support.h"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): a file's contents span several literals */
#define V2_MOUNT                                                                             \
    "proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 / /sys/fs/cgroup rw " \
                           "shared:9 - cgroup2 none rw\n"

static const struct {
    int64_t expected;
    const char *files[14]; /* pairs of a path and its contents */
} cases[] = {
    /* v2: the quota of the process's own cgroup, rounded up. */
    {3,
     {V2_MOUNT, "proc/self/cgroup", "0::/a/b\n", "sys/fs/cgroup/a/b/cpu.max", "250000 100000\n",
      "sys/fs/cgroup/a/cpu.max", "max 100000\n"}},
    /* v2: an ancestor has the smaller quota, and a sibling does not count. */
    {2,
     {V2_MOUNT, "proc/self/cgroup", "0::/a/b\n", "sys/fs/cgroup/a/b/cpu.max", "800000 100000\n",
      "sys/fs/cgroup/a/cpu.max", "100000 50000\n", "sys/fs/cgroup/c/cpu.max", "1000 100000\n"}},
    /* v2 in a cgroup namespace. */
    {1, {V2_MOUNT, "proc/self/cgroup", "0::/\n", "sys/fs/cgroup/cpu.max", "50000 100000\n"}},
    {INT64_MAX,
     {V2_MOUNT, "proc/self/cgroup", "0::/a\n", "sys/fs/cgroup/a/cpu.max", "max 100000\n"}},
    /* v1 beside v2 and cpuset, with an escape in the mount point. */
    {4,
     {"proc/self/mountinfo",
      "1 0 0:1 / /unified rw - cgroup2 none rw\n2 0 0:2 / /set rw - cgroup none rw,cpuset\n3 0 0:3 "
      "/ /c\\040g rw - cgroup none rw,cpu,cpuacct\n",
      "proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/a/b:c\n0::/y\n",
      "c g/a/b:c/cpu.cfs_quota_us", "-1\n", "c g/a/cpu.cfs_quota_us", "400000\n",
      "c g/a/cpu.cfs_period_us", "100000\n"}},
    /* v1 in a container, whose mount starts at its own cgroup. */
    {5,
     {"proc/self/mountinfo",
      "2 0 0:3 /docker/a /other rw - cgroup none rw,cpu\n3 0 0:3 /docker/ab /cpu rw - cgroup none "
      "rw,cpu\n",
      "proc/self/cgroup", "2:cpu:/docker/ab/job\n", "cpu/job/cpu.cfs_quota_us", "500000\n",
      "cpu/job/cpu.cfs_period_us", "100000\n"}},
    /* No /proc. */
    {6, {"sys/fs/cgroup/cpu.max", "600000 100000\n"}},
    {INT64_MAX, {"proc/self/cgroup", "malformed\n\n", "proc/self/mountinfo", " - \n1 - cgroup2\n"}},
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

static void write_fixture_file(const char *root, const char *name, const char *contents)
{
    char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(contents, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

START_TEST(test_quota_is_minimum_over_own_cgroup_and_ancestors)
{
    char root[] = "cgroup-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(root));
    for (const char *const *file = cases[_i].files; *file; file += 2)
        write_fixture_file(root, file[0], file[1]);
    int64_t actual = rt_read_cpu_quota(root);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    ck_assert_int_eq(actual, cases[_i].expected);
}
END_TEST

/* The linker's replacement for sched_getaffinity. */
int fail_to_get_affinity(pid_t, size_t, cpu_set_t *) __asm__("__wrap_sched_getaffinity");
int fail_to_get_affinity(pid_t, size_t, cpu_set_t *)
{
    errno = EPERM;
    return -1;
}

START_TEST(test_failed_affinity_call_gives_online_cores)
{
    ck_assert_int_eq(rt_count_available_cores(),
                     rt_min(sysconf(_SC_NPROCESSORS_ONLN), rt_read_cpu_quota("")));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_quota_is_minimum_over_own_cgroup_and_ancestors, 0,
                        sizeof cases / sizeof *cases);
    tcase_add_test(tests, test_failed_affinity_call_gives_online_cores);
}
