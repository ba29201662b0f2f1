/* Shared by the files of this folder alone. */
#pragma once

#include <errbar/module.h>

#include <stdatomic.h>
#include <sys/stat.h>

/* The root folder of a process in a container or chroot. nullptr stands for our own. */
struct root;
struct root *root_of(pid_t tid);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);
/* An O_PATH descriptor, or -1. */
int root_find(const struct root *root, const char *path, bool follow);
/* Opens for reading what an O_PATH descriptor names, if it is a regular file, and closes that. */
int reopen_regular(int found);

/* Whether a page of these bytes was replaced by zeros because its file shrank. */
bool elf_bytes_were_lost(const void *bytes, size_t size);
/* The build id's bytes inside the mapped file, or nullptr. */
const uint8_t *elf_find_build_id(Elf *elf, size_t *size);
char *hexadecimal(const uint8_t *bytes, size_t size);

struct segment {
    uint64_t offset, address, size;
    bool executable;
};

struct module_private {
    struct module public;
    gatomicrefcount references;
    struct root *root;
    _Atomic int jitdump;

    struct stat opened_as;
    const char *image; /* the whole mapped file */
    const uint8_t *mapped_build_id;
    GArray *segments;
};

static inline struct module_private *private_of(const struct module *module)
{
    return (struct module_private *)module;
}

/* Takes the reference to `root`. */
struct module *module_create(enum module_kind kind, const char *path, struct root *root);
/* The same for an open file; nullptr if it is not ELF. */
struct module *module_create_from(int fd, const char *path, struct root *root);
