/* The access rights of a file that replaces another, on POSIX systems. */
#ifndef RT_IO_PERMISSIONS_H
#define RT_IO_PERMISSIONS_H

/* Gives the new file `descriptor` the owner, group and mode of the file `source`, and on Linux its
 * access control list and extended attributes. If the process may not assign the owner or the
 * group, nobody gains access. Returns false, with errno set, if an access control list would be
 * lost. */
bool rt_copy_permissions(const char *source, int descriptor);

#endif
