#include "io/file.h"

#ifdef _WIN32
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>
#include <sys/stat.h>
#include <windows.h>

#include "base/arena.h"

/* The narrow functions of Windows read the local code page, not UTF-8. */
static wchar_t *convert_to_utf16(const char *path, rt_arena *arena)
{
    int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
    wchar_t *wide = count > 0 ? RT_NEW(arena, wchar_t, count) : nullptr;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, count);
    else
        errno = count > 0 ? ENOMEM : EILSEQ;
    return wide;
}

static int open_descriptor(const char *path, int flags)
{
    rt_arena arena = {};
    const wchar_t *wide = convert_to_utf16(path, &arena);
    int descriptor =
        wide ? _wopen(wide, flags | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE) : -1;
    int error_number = errno;
    rt_arena_free(&arena);
    errno = error_number;
    return descriptor;
}

FILE *rt_system_open(const char *path)
{
    int descriptor = open_descriptor(path, _O_RDONLY);
    FILE *file = descriptor >= 0 ? _fdopen(descriptor, "rb") : nullptr;
    if (!file && descriptor >= 0) {
        _close(descriptor);
        errno = ENOMEM;
    }
    return file;
}

int64_t rt_system_get_directory_length(const char *path)
{
    int64_t length = (int64_t)strlen(path);
    while (length > 0 && !strchr("/\\:", path[length - 1]))
        length--;
    return length;
}

bool rt_system_resolve_target(const char *path, rtree_buffer *target, int *descriptor)
{
    *descriptor = -1;
    rt_buffer_append_string(target, path);
    return true;
}

/* Copies the access control list, if `source` exists and its file system has them. Returns 0 or an
 * errno value. */
static int copy_access_control_list(const char *source, const char *destination, rt_arena *arena)
{
    const wchar_t *from = convert_to_utf16(source, arena),
                  *to = convert_to_utf16(destination, arena);
    if (!from || !to)
        return errno;
    DWORD size = 0;
    if (GetFileSecurityW(from, DACL_SECURITY_INFORMATION, nullptr, 0, &size) ||
        GetLastError() != ERROR_INSUFFICIENT_BUFFER)
        return 0;
    void *security = rt_alloc(arena, size, 1);
    if (!security)
        return ENOMEM;
    bool is_copied = GetFileSecurityW(from, DACL_SECURITY_INFORMATION, security, size, &size) &&
                     SetFileSecurityW(to, DACL_SECURITY_INFORMATION, security);
    return is_copied || GetLastError() == ERROR_NOT_SUPPORTED ? 0 : EACCES;
}

int rt_system_create(const char *path, const char *target)
{
    int descriptor = open_descriptor(path, _O_WRONLY | _O_CREAT | _O_EXCL);
    if (descriptor < 0)
        return -1;
    rt_arena arena = {};
    int error_number = copy_access_control_list(target, path, &arena);
    rt_arena_free(&arena);
    if (!error_number)
        return descriptor;
    _close(descriptor);
    rt_system_remove(path);
    errno = error_number;
    return -1;
}

bool rt_system_write_and_close(int descriptor, const rtree_buffer *contents)
{
    constexpr int64_t MAX_WRITE_SIZE = 1 << 30; /* _write counts in int */
    int64_t offset = 0;
    for (int count = 1; offset < contents->size && count > 0; offset += count)
        count = _write(descriptor, contents->bytes + offset,
                       (unsigned)rt_min(contents->size - offset, MAX_WRITE_SIZE));
    bool is_written = offset == contents->size && _commit(descriptor) == 0;
    int error_number = errno;
    bool is_closed = _close(descriptor) == 0;
    if (!is_written)
        errno = error_number;
    return is_written && is_closed;
}

bool rt_system_sync_directory(const char *path)
{
    (void)path; /* rt_system_rename writes through */
    return true;
}

bool rt_system_rename(const char *from, const char *to)
{
    rt_arena arena = {};
    const wchar_t *old_name = convert_to_utf16(from, &arena),
                  *new_name = convert_to_utf16(to, &arena);
    int error_number = old_name && new_name ? 0 : errno;
    if (!error_number &&
        !MoveFileExW(old_name, new_name, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
        error_number = GetLastError() == ERROR_PATH_NOT_FOUND ? ENOENT : EACCES;
    rt_arena_free(&arena);
    errno = error_number;
    return !error_number;
}

void rt_system_remove(const char *path)
{
    rt_arena arena = {};
    const wchar_t *wide = convert_to_utf16(path, &arena);
    if (wide)
        _wremove(wide);
    rt_arena_free(&arena);
}

int64_t rt_system_get_process_id(void)
{
    return GetCurrentProcessId();
}

void rt_system_describe_error(int error_number, char *text, size_t size)
{
    (void)strerror_s(text, size, error_number);
}
#endif
