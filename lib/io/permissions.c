#define _FILE_OFFSET_BITS 64 /* NOLINT: a feature macro */
#include "io/permissions.h"

#ifndef _WIN32
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* If the group differs, its old members become "others", and "others" may join it, so both classes
 * get only the rights that they shared. A file system without modes leaves the file private. */
static void copy_mode(const struct stat *old, const struct stat *new, int descriptor)
{
    mode_t mode = old->st_mode & 0777, shared = mode & mode >> 3 & 07;
    (void)fchmod(descriptor,
                 new->st_gid == old->st_gid ? mode : (mode & 0700) | shared << 3 | shared);
}

#ifdef __linux__
#include <endian.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/arena.h"

/* The largest list of names, and the largest value, that the kernel transfers; see xattr(7). */
static constexpr int MAX_ATTRIBUTE_SIZE = 65536;
static const char POSIX_ACL[] = "system.posix_acl_access";

/* The value of POSIX_ACL, as in <linux/posix_acl_xattr.h>. Fields are little-endian, and entries
 * are sorted by tag and ID. */
enum : uint16_t {
    TAG_OWNER = 1,
    TAG_USER = 2,
    TAG_OWNING_GROUP = 4,
    TAG_GROUP = 8,
    TAG_MASK = 16,
    TAG_OTHER = 32
};
static constexpr uint32_t ACL_VERSION = 2;
static constexpr uint32_t NO_ID = UINT32_MAX;

typedef struct acl_entry {
    uint16_t tag, rights;
    uint32_t id;
} acl_entry;

typedef struct acl {
    uint32_t version;
    acl_entry entries[MAX_ATTRIBUTE_SIZE / sizeof(acl_entry) + 3]; /* transfer_acl adds up to 3 */
} acl;

static void swap_byte_order(acl_entry *entries, size_t entry_count)
{
    for (acl_entry *entry = entries; entry < entries + entry_count; entry++)
        *entry = (acl_entry){htole16(entry->tag), htole16(entry->rights), htole32(entry->id)};
}

/* Returns the entry with this tag and ID. Inserts it, without rights, if it is absent. */
static acl_entry *get_entry(acl_entry *entries, size_t *entry_count, uint16_t tag, uint32_t id)
{
    acl_entry *position = entries, *end = entries + *entry_count;
    for (acl_entry *entry = entries; entry < end; entry++) {
        if (entry->tag == tag && entry->id == id)
            return entry;
        position += entry->tag < tag || (entry->tag == tag && entry->id < id);
    }
    memmove(position + 1, position, (size_t)(end - position) * sizeof *position);
    ++*entry_count;
    *position = (acl_entry){tag, 0, id};
    return position;
}

/* Rewrites the entries of the file `old`, or creates them from its mode, for a file with another
 * owner or group. The old owner and group keep their rights in named entries; see the access check
 * of acl(5). Returns the new entry count. */
static size_t transfer_acl(acl_entry *entries, size_t count, const struct stat *old,
                           const struct stat *new)
{
    uint16_t owner = old->st_mode >> 6 & 07, mask = old->st_mode >> 3 & 07,
             other = old->st_mode & 07;
    if (count == 0) {
        entries[count++] = (acl_entry){TAG_OWNER, owner, NO_ID};
        entries[count++] = (acl_entry){TAG_OWNING_GROUP, mask, NO_ID};
        entries[count++] = (acl_entry){TAG_OTHER, other, NO_ID};
    }
    /* Applies the old mask, because the new one must also admit the old owner's rights. */
    uint16_t shared = other;
    for (acl_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->tag & (TAG_USER | TAG_OWNING_GROUP | TAG_GROUP))
            entry->rights &= mask;
        if (entry->tag & (TAG_OWNING_GROUP | TAG_GROUP))
            shared &= entry->rights;
    }
    get_entry(entries, &count, TAG_MASK, NO_ID)->rights = mask | owner;
    if (new->st_uid != old->st_uid)
        get_entry(entries, &count, TAG_USER, old->st_uid)->rights = owner;
    if (new->st_gid != old->st_gid) {
        acl_entry *owning_group = get_entry(entries, &count, TAG_OWNING_GROUP, NO_ID);
        uint16_t rights = owning_group->rights;
        owning_group->rights = shared;
        get_entry(entries, &count, TAG_GROUP, old->st_gid)->rights |= rights;
    }
    return count;
}

/* With an ACL, the group bits of the mode are its mask, so the mode alone would give the owning
 * group the rights of every named user. */
static bool copy_acl(const char *source, const struct stat *old, const struct stat *new,
                     int descriptor, acl *list)
{
    ssize_t size = getxattr(source, POSIX_ACL, list, MAX_ATTRIBUTE_SIZE);
    if (size < 0 && errno != ENODATA && errno != ENOTSUP)
        return false;
    bool has_acl = size > (ssize_t)sizeof list->version;
    size_t count = has_acl ? ((size_t)size - sizeof list->version) / sizeof(acl_entry) : 0;
    if (new->st_uid != old->st_uid || new->st_gid != old->st_gid) {
        swap_byte_order(list->entries, count);
        count = transfer_acl(list->entries, count, old, new);
        swap_byte_order(list->entries, count);
        list->version = htole32(ACL_VERSION);
    }
    if (count > 0 && fsetxattr(descriptor, POSIX_ACL, list,
                               sizeof list->version + count * sizeof(acl_entry), 0) == 0)
        return true;
    /* The new file may have inherited the default ACL of its directory. */
    if (has_acl || (fgetxattr(descriptor, POSIX_ACL, nullptr, 0) > 0 &&
                    fremovexattr(descriptor, POSIX_ACL) != 0))
        return false;
    copy_mode(old, new, descriptor);
    return true;
}

/* Copies the attributes whose names start with `prefix`, as far as the process may. */
static void copy_attributes(const char *source, int descriptor, const char *prefix, char *names,
                            void *value)
{
    ssize_t list_size = listxattr(source, names, MAX_ATTRIBUTE_SIZE);
    for (const char *name = names; name - names < list_size; name += strlen(name) + 1) {
        ssize_t size = strncmp(name, prefix, strlen(prefix)) == 0
                           ? getxattr(source, name, value, MAX_ATTRIBUTE_SIZE)
                           : -1;
        if (size >= 0)
            (void)fsetxattr(descriptor, name, value, (size_t)size, 0);
    }
}

static bool copy_rights(const char *source, const struct stat *old, const struct stat *new,
                        int descriptor)
{
    /* Other attributes, such as security.ima and security.capability, belong to the old contents.
     */
    static const char *const prefixes[] = {"user.", "security.selinux", "security.SMACK64",
                                           "system.nfs4_acl"};
    rt_arena arena = {};
    acl *value = RT_NEW(&arena, acl, 1);
    char *names = RT_NEW(&arena, char, MAX_ATTRIBUTE_SIZE);
    errno = ENOMEM;
    bool is_copied = value && names && copy_acl(source, old, new, descriptor, value);
    int error_number = errno;
    for (size_t i = 0; is_copied && i < sizeof prefixes / sizeof *prefixes; i++)
        copy_attributes(source, descriptor, prefixes[i], names, value);
    rt_arena_free(&arena);
    errno = error_number;
    return is_copied;
}
#else
static bool copy_rights(const char *, const struct stat *old, const struct stat *new,
                        int descriptor)
{
    copy_mode(old, new, descriptor);
    return true;
}
#endif

bool rt_copy_permissions(const char *source, int descriptor)
{
    struct stat old, new;
    if (stat(source, &old) != 0)
        return errno == ENOENT;
    /* Only a privileged process may assign the owner, or a group that it is not in. The outcome is
     * read back, because some file systems ignore the request. */
    [[maybe_unused]] bool is_assigned = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                                        fchown(descriptor, (uid_t)-1, old.st_gid) == 0;
    return fstat(descriptor, &new) == 0 && copy_rights(source, &old, &new, descriptor);
}
#endif
