#ifdef __linux__
#define _GNU_SOURCE /* NOLINT: the feature macro for sched_getaffinity and strsep */
#endif
#include "base/cores.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __linux__
#include <sched.h>

static constexpr int LINE_CAPACITY = 4096;

static FILE *open_file(const char *directory, const char *name)
{
    char path[LINE_CAPACITY];
    int length = snprintf(path, sizeof path, "%s/%s", directory, name);
    return length > 0 && length < LINE_CAPACITY ? fopen(path, "re") : nullptr;
}

/* Reads the next line, without its newline. Skips lines that exceed LINE_CAPACITY. */
static bool read_line(FILE *file, char line[static LINE_CAPACITY])
{
    for (bool is_line_start = true; fgets(line, LINE_CAPACITY, file);) {
        char *newline = strchr(line, '\n');
        if (newline)
            *newline = '\0';
        if (is_line_start && (newline || feof(file)))
            return true;
        is_line_start = newline;
    }
    return false;
}

/* Reads the first two integers of a file. One that is absent, or is "max", gives 0. */
static void read_integer_pair(const char *directory, const char *name, int64_t pair[2])
{
    char line[LINE_CAPACITY], *rest = nullptr;
    FILE *file = open_file(directory, name);
    if (!file || !read_line(file, line))
        line[0] = '\0';
    if (file)
        (void)fclose(file);
    pair[0] = strtoll(line, &rest, 10);
    pair[1] = strtoll(rest, nullptr, 10);
}

static int64_t read_directory_quota(const char *directory, bool is_v1)
{
    int64_t limit[2], period[2];
    read_integer_pair(directory, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", limit);
    if (is_v1 && limit[0] > 0) {
        read_integer_pair(directory, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    return limit[0] > 0 && limit[1] > 0 ? (limit[0] - 1) / limit[1] + 1 : INT64_MAX;
}

/* Returns the smallest quota from `mount_point` down to its subdirectory `path`. */
static int64_t read_hierarchy_quota(const char *root, const char *mount_point, const char *path,
                                    bool is_v1)
{
    char directory[LINE_CAPACITY];
    int64_t min_quota = INT64_MAX;
    int length = snprintf(directory, sizeof directory, "%s%s%s", root, mount_point, path);
    if (length < 0 || length >= LINE_CAPACITY)
        return min_quota;
    for (char *end = directory + length; end;
         end = strrchr(directory + length - strlen(path), '/')) {
        *end = '\0';
        int64_t quota = read_directory_quota(directory, is_v1);
        min_quota = quota < min_quota ? quota : min_quota;
    }
    return min_quota;
}

/* Whether the comma-separated `list` contains "cpu". Modifies `list`. */
static bool has_cpu_controller(char *list)
{
    while (list)
        if (strcmp(strsep(&list, ","), "cpu") == 0)
            return true;
    return false;
}

typedef struct cgroup {
    bool is_v1;
    char path[LINE_CAPACITY]; /* empty for the root of the hierarchy */
} cgroup;

/* A line is "ID:CONTROLLERS:PATH", with no controllers for v2. A controller that belongs to a v1
 * hierarchy is not available in v2; see cgroups(7). */
static void find_cpu_cgroup(const char *root, cgroup *group)
{
    char line[LINE_CAPACITY];
    FILE *file = open_file(root, "proc/self/cgroup");
    while (file && !group->is_v1 && read_line(file, line)) {
        char *path = line;
        (void)strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path)
            continue;
        bool is_v2 = controllers[0] == '\0';
        group->is_v1 = has_cpu_controller(controllers);
        if (is_v2 || group->is_v1)
            (void)snprintf(group->path, sizeof group->path, "%s", strcmp(path, "/") ? path : "");
    }
    if (file)
        (void)fclose(file);
}

/* Decodes the escapes of mountinfo, such as \040 for a space, in place. */
static char *decode_octal_escapes(char *text)
{
    char *out = text;
    for (const char *in = text; *in; out++) {
        bool is_escape = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = (char)(is_escape ? (in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0') : in[0]);
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
    return text;
}

/* If `line` of mountinfo is a mount that contains `group`, sets `mount_point` and returns the
 * group's path below it. A line is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS";
 * see proc(5). In a container, ROOT is often the container's own cgroup. */
static const char *match_mount(char *line, const cgroup *group, const char **mount_point)
{
    char *tail = strstr(line, " - "), *fields[5];
    if (!tail)
        return nullptr;
    *tail = '\0';
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    (void)strsep(&tail, " ");
    for (int i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    if (!fields[4] || strcmp(type, group->is_v1 ? "cgroup" : "cgroup2") != 0 ||
        (group->is_v1 && !has_cpu_controller(tail)))
        return nullptr;
    const char *mount_root = decode_octal_escapes(fields[3]);
    size_t length = strcmp(mount_root, "/") == 0 ? 0 : strlen(mount_root);
    if (strncmp(group->path, mount_root, length) != 0 || !strchr("/", group->path[length]))
        return nullptr;
    *mount_point = decode_octal_escapes(fields[4]);
    return group->path + length;
}

int64_t rt_read_cpu_quota(const char *root)
{
    cgroup group = {};
    find_cpu_cgroup(root, &group);
    char line[LINE_CAPACITY];
    const char *mount_point = nullptr, *path = nullptr;
    FILE *file = open_file(root, "proc/self/mountinfo");
    while (file && !path && read_line(file, line))
        path = match_mount(line, &group, &mount_point);
    if (file)
        (void)fclose(file);
    if (path)
        return read_hierarchy_quota(root, mount_point, path, group.is_v1);
    /* Without /proc, the conventional mount points remain. */
    int64_t quota = read_hierarchy_quota(root, "/sys/fs/cgroup", group.path, false);
    return quota < INT64_MAX ? quota
                             : read_hierarchy_quota(root, "/sys/fs/cgroup/cpu", group.path, true);
}

static int64_t count_system_cores(void)
{
    /* sched_getaffinity rejects a mask smaller than the kernel's, which has up to 8,192 bits. It
     * also fails under some seccomp filters. */
    cpu_set_t mask[8192 / CPU_SETSIZE];
    int64_t core_count = sched_getaffinity(0, sizeof mask, mask) == 0
                             ? CPU_COUNT_S(sizeof mask, mask)
                             : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t quota = core_count > 1 ? rt_read_cpu_quota("") : 1;
    return quota < core_count ? quota : core_count;
}
#elifdef _WIN32
static int64_t count_system_cores(void)
{
    return pthread_num_processors_np();
}
#else
static int64_t count_system_cores(void)
{
    return sysconf(_SC_NPROCESSORS_ONLN);
}
#endif

int rt_count_available_cores(void)
{
    constexpr int MAX_THREADS = 1024;
    int64_t core_count = count_system_cores();
    if (core_count < 1)
        return 1;
    return core_count < MAX_THREADS ? (int)core_count : MAX_THREADS;
}
