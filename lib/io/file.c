#include "io/file.h"

#include <errno.h>
#include <string.h>

#include "base/arena.h"

static int get_errno(void)
{
    return errno ? errno : EIO;
}

int rt_file_read(FILE *file, int64_t size, rtree_buffer *out)
{
    constexpr int FIRST_CHUNK = 1 << 16;
    while (out->size < size && !feof(file)) {
        int64_t chunk = rt_min(size - out->size, rt_max(FIRST_CHUNK, out->size));
        void *destination = rt_buffer_extend(out, chunk);
        if (!destination)
            return ENOMEM;
        errno = 0;
        out->size -= chunk - (int64_t)fread(destination, 1, (size_t)chunk, file);
        if (ferror(file) && errno != EINTR)
            return get_errno();
        if (ferror(file))
            clearerr(file);
    }
    return 0;
}

/* Other threads, or a killed process with the same process ID, may hold the first names tried. */
static int create_temporary_file(const char *target, rtree_buffer *name)
{
    constexpr int MAX_ATTEMPTS = 10000;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        name->size = 0;
        rt_buffer_append(name, target, rt_system_get_directory_length(target));
        rt_buffer_append_format(name, ".rtree-%" PRId64 "-%d.tmp", rt_system_get_process_id(),
                                attempt);
        errno = ENOMEM;
        int descriptor = name->failed ? -1 : rt_system_create(name->bytes, target);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
    return -1;
}

static int replace_target(const char *target, const rtree_buffer *contents)
{
    rtree_buffer name = {};
    int descriptor = create_temporary_file(target, &name), error_number = 0;
    if (descriptor < 0) {
        error_number = get_errno();
    } else if (!rt_system_write_and_close(descriptor, contents) ||
               !rt_system_rename(name.bytes, target)) {
        error_number = get_errno();
        rt_system_remove(name.bytes);
    } else {
        name.bytes[rt_system_get_directory_length(target)] = '\0';
        error_number = rt_system_sync_directory(name.bytes) ? 0 : get_errno();
    }
    rt_buffer_clear(&name);
    return error_number;
}

int rt_file_replace(const char *path, const rtree_buffer *contents)
{
    rtree_buffer target = {};
    int descriptor = -1, error_number = 0;
    if (!rt_system_resolve_target(path, &target, &descriptor))
        error_number = get_errno();
    else if (descriptor >= 0)
        error_number = rt_system_write_and_close(descriptor, contents) ? 0 : get_errno();
    else
        error_number = target.failed ? ENOMEM : replace_target(target.bytes, contents);
    rt_buffer_clear(&target);
    return error_number;
}

rtree_status rt_set_file_error(int error_number, const char *verb, const char *path,
                               rtree_error *err)
{
    constexpr int MAX_PATH_SHOWN = 140;
    if (error_number == ENOMEM)
        return rt_set_out_of_memory(err);
    char reason[80] = "";
    rt_system_describe_error(error_number, reason, sizeof reason);
    /* The end of a long path names the file. It must not start inside a UTF-8 character. */
    const char *shown = path + rt_max(0, (int64_t)strlen(path) - MAX_PATH_SHOWN);
    while ((*shown & 0xc0) == 0x80)
        shown++;
    return rt_set_error(err, RTREE_IO_ERROR, "cannot %s \"%s%s\": %s", verb,
                        shown == path ? "" : "...", shown, reason);
}
