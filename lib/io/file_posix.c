#ifndef _WIN32
#undef _GNU_SOURCE           /* it selects another strerror_r */
#define _XOPEN_SOURCE 700    /* NOLINT: a feature macro */
#define _FILE_OFFSET_BITS 64 /* NOLINT: a feature macro */
#endif
#include "io/file.h"

#ifndef _WIN32
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/vfs.h>
#endif

#include "base/arena.h"
#include "io/permissions.h"

/* Descriptors close on exec, so that a host's children do not inherit them. A terminal does not
 * become the host's controlling terminal. */
static int open_descriptor(const char *path, int flags, mode_t mode)
{
    int descriptor = -1;
    do
        descriptor = open(path, flags | O_CLOEXEC | O_NOCTTY, mode);
    while (descriptor < 0 && errno == EINTR);
    return descriptor;
}

/* Closes `descriptor` and returns `is_ok`, with the errno of the earlier step. */
static bool close_after(int descriptor, bool is_ok)
{
    int error_number = errno;
    bool is_closed = close(descriptor) == 0 || errno == EINTR;
    if (!is_ok)
        errno = error_number;
    return is_ok && is_closed;
}

FILE *rt_system_open(const char *path)
{
    int descriptor = open_descriptor(path, O_RDONLY, 0);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "rb") : nullptr;
    if (!file && descriptor >= 0)
        close_after(descriptor, false);
    return file;
}

int64_t rt_system_get_directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash - path + 1 : 0;
}

/* Whether `path` is an entry of a table of descriptors, such as /dev/fd/1 or /proc/self/fd/1. On
 * Linux it is a link whose text only describes the open file, and may not be a path; see proc(5).
 */
static bool is_descriptor_path(char *path)
{
    char *name = path + rt_system_get_directory_length(path), first_character = name[0];
    if (!first_character || name[strspn(name, "0123456789")])
        return false;
    name[0] = '\0';
#ifdef __linux__
    constexpr int PROC_SUPER_MAGIC = 0x9fa0;
    struct statfs file_system;
    bool is_descriptor =
        statfs(path[0] ? path : ".", &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC;
#else
    bool is_descriptor = strcmp(path, "/dev/fd/") == 0;
#endif
    name[0] = first_character;
    return is_descriptor;
}

/* Follows links as far as a descriptor. The last may lead to a file that does not exist yet. */
static bool follow_links(rtree_buffer *path)
{
    constexpr int MAX_LINKS = 40;
    constexpr int MAX_LINK_LENGTH = 4096;
    char link[MAX_LINK_LENGTH];
    for (int link_count = 0; link_count < MAX_LINKS && !path->failed; link_count++) {
        ssize_t length =
            is_descriptor_path(path->bytes) ? -1 : readlink(path->bytes, link, sizeof link);
        if (length <= 0)
            return true;
        path->size = link[0] == '/' ? 0 : rt_system_get_directory_length(path->bytes);
        rt_buffer_append(path, link, length);
    }
    errno = path->failed ? ENOMEM : ELOOP;
    return false;
}

/* Duplicates the descriptor that `path` names, which keeps its offset and O_APPEND. Opening the
 * path would lose both, and would fail for a socket. Appends if the descriptor is another
 * process's. */
static int duplicate_descriptor(const char *path)
{
    long number = strtol(path + rt_system_get_directory_length(path), nullptr, 10);
    struct stat named, own;
    bool is_own = number <= INT_MAX && stat(path, &named) == 0 && fstat((int)number, &own) == 0 &&
                  named.st_dev == own.st_dev && named.st_ino == own.st_ino;
    return is_own ? fcntl((int)number, F_DUPFD_CLOEXEC, 0)
                  : open_descriptor(path, O_WRONLY | O_APPEND, 0);
}

bool rt_system_resolve_target(const char *path, rtree_buffer *target, int *descriptor)
{
    rt_buffer_append_string(target, path);
    if (!follow_links(target))
        return false;
    struct stat old;
    if (is_descriptor_path(target->bytes))
        *descriptor = duplicate_descriptor(target->bytes);
    else if (stat(path, &old) != 0)
        return true;
    else if (S_ISREG(old.st_mode)) /* a rename would replace even a read-only file */
        return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
    else
        *descriptor = open_descriptor(path, O_WRONLY, 0);
    return *descriptor >= 0;
}

int rt_system_create(const char *path, const char *target)
{
    struct stat old;
    bool exists = stat(target, &old) == 0;
    int descriptor = open_descriptor(path, O_WRONLY | O_CREAT | O_EXCL, exists ? 0600 : 0666);
    if (descriptor < 0 || !exists || rt_copy_permissions(target, descriptor))
        return descriptor;
    int error_number = errno;
    close(descriptor);
    unlink(path);
    errno = error_number;
    return -1;
}

/* Retries after an interruption, and waits for a descriptor that the host made non-blocking. */
static bool write_all(int descriptor, const rtree_buffer *contents)
{
    constexpr int64_t MAX_WRITE_SIZE = 1 << 30; /* some systems reject more than INT_MAX */
    for (int64_t offset = 0; offset < contents->size;) {
        ssize_t count = write(descriptor, contents->bytes + offset,
                              (size_t)rt_min(contents->size - offset, MAX_WRITE_SIZE));
        if (count == 0)
            errno = EIO;
        if (count > 0)
            offset += count;
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* A write that fails with EPIPE or EFBIG also sends the thread SIGPIPE or SIGXFSZ, which by default
 * kill the process. Blocks both, and accepts the signal unless the host already had one pending. */
static bool write_without_signals(int descriptor, const rtree_buffer *contents)
{
    sigset_t signals, host_mask, pending_before, pending_after;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, &host_mask);
    sigpending(&pending_before);
    bool is_written = write_all(descriptor, contents);
    int error_number = errno, signal_number = error_number == EPIPE ? SIGPIPE : SIGXFSZ;
    sigpending(&pending_after);
    if (!is_written && sigismember(&pending_after, signal_number) &&
        !sigismember(&pending_before, signal_number)) {
        sigemptyset(&signals);
        sigaddset(&signals, signal_number);
        sigwait(&signals, &signal_number);
    }
    pthread_sigmask(SIG_SETMASK, &host_mask, nullptr);
    errno = error_number;
    return is_written;
}

/* EINVAL means that the file system has no fsync. */
static bool sync_descriptor(int descriptor)
{
    return fsync(descriptor) == 0 || errno == EINVAL;
}

/* Removes what a regular file held past the bytes just written, and flushes the file. */
static bool finish_file(int descriptor)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    off_t end = lseek(descriptor, 0, SEEK_CUR);
    bool has_old_tail = end >= 0 && end < file.st_size && !(fcntl(descriptor, F_GETFL) & O_APPEND);
    return (!has_old_tail || ftruncate(descriptor, end) == 0) && sync_descriptor(descriptor);
}

bool rt_system_write_and_close(int descriptor, const rtree_buffer *contents)
{
    return close_after(descriptor,
                       write_without_signals(descriptor, contents) && finish_file(descriptor));
}

bool rt_system_sync_directory(const char *path)
{
    int descriptor = open_descriptor(path[0] ? path : ".", O_RDONLY | O_DIRECTORY, 0);
    if (descriptor < 0)
        return errno == EACCES; /* the directory is writable, but not readable */
    return close_after(descriptor, sync_descriptor(descriptor));
}

bool rt_system_rename(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

void rt_system_remove(const char *path)
{
    unlink(path);
}

int64_t rt_system_get_process_id(void)
{
    return getpid();
}

void rt_system_describe_error(int error_number, char *text, size_t size)
{
    (void)strerror_r(error_number, text, size);
}
#endif
