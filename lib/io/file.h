/* Files with UTF-8 paths. file.c is portable; file_posix.c and file_windows.c hold the rest. */
#ifndef RT_IO_FILE_H
#define RT_IO_FILE_H

#include "base/buffer.h"

/* Both return 0 or an errno value. */

/* Appends from the file until `out` holds `size` bytes or the file ends. Memory grows with the
 * bytes actually read, not with `size`. */
int rt_file_read(FILE *file, int64_t size, rtree_buffer *out);
/* Writes a new file beside `path`, renames it over `path`, and flushes both steps to the disk.
 * Writes directly to a pipe, a device or an open descriptor. */
int rt_file_replace(const char *path, const rtree_buffer *contents);

/* The status and message for an errno value. `verb` is what could not be done to `path`. */
[[nodiscard]] rtree_status rt_set_file_error(int error_number, const char *verb, const char *path,
                                             rtree_error *err);

/* The platform layer. Failure is nullptr, false or a descriptor of -1, with errno set. */

FILE *rt_system_open(const char *path);
/* Resolves the symbolic links of `path` into `target`. If `path` cannot be replaced, because it is
 * a pipe, a device or the name of an open descriptor, opens `*descriptor` for writing instead. */
bool rt_system_resolve_target(const char *path, rtree_buffer *target, int *descriptor);
/* Fails with EEXIST if `path` exists. The file gets the access rights of `target`, if that exists.
 */
int rt_system_create(const char *path, const char *target);
/* Writes all bytes, flushes a regular file to the disk, and closes `descriptor` even on failure.
 * Raises no signal. */
bool rt_system_write_and_close(int descriptor, const rtree_buffer *contents);
/* Flushes the entries of a directory to the disk. "" is the current directory. */
bool rt_system_sync_directory(const char *path);
bool rt_system_rename(const char *from, const char *to);
void rt_system_remove(const char *path);
int64_t rt_system_get_process_id(void);
/* The length of the directory part of a path, with its last separator. */
int64_t rt_system_get_directory_length(const char *path);
void rt_system_describe_error(int error_number, char *text, size_t size);

#endif
