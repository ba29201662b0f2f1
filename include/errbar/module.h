/* Bodies of code, each opened once by identity and shared by all the processes that map it.
 *
 * A module is reference-counted, and any thread may read its fields, which only module_close
 * changes. libelf handles are not thread-safe, so it has one for the thread that unwinds and one
 * for the thread that names. Files are mapped and hold no descriptor. A mapped file that shrinks
 * reads as zeros instead of raising SIGBUS. */
#pragma once

#include <errbar/proc.h>

#include <libelf.h>

enum module_kind {
    MODULE_FILE, /* the vdso too */
    MODULE_JIT,  /* all the anonymous code of one process; addresses are run-time ones */
    MODULE_KERNEL,
};

struct module {
    enum module_kind kind;
    char *path;     /* as the target sees it; "[vdso]", "[jit]" or "[kernel]" for no file */
    char *build_id; /* hexadecimal, or "" */
    char *identity; /* equal in two modules only if they are one version of one file */
    dev_t device;
    uint64_t inode;
    /* Both nullptr where the file could not be reached. Addresses are then file offsets. */
    Elf *unwind_elf, *names_elf;

    /* MODULE_JIT: the process, its id in its own PID namespace, and its effective user. */
    pid_t pid, inner_pid;
    uid_t owner;
    uint64_t started_ns;        /* when its program started, since the Unix epoch; 0 if unknown */
    struct module *forked_from; /* the code that it started with a copy of, or nullptr */
};

struct module *module_ref(struct module *module);
void module_unref(struct module *module);
/* Unmaps the file and drops both handles. No other thread may be using the module. */
void module_close(struct module *module);

/* False once the file was truncated or rewritten in place: what was read from it since the last
 * true answer may be wrong. */
bool module_intact(const struct module *module);

/* Opens a regular file for reading, by an absolute path inside the root folder of the module's
 * process. Never blocks on a FIFO or leaves that root. `follow` allows a symlink as the path's
 * last part. Returns a descriptor that the caller closes, or -1 with errno set. */
int module_open_in_root(const struct module *module, const char *path, bool follow);
/* The same inside our own root, where a relative path works too. */
int open_regular_file(const char *path, bool follow);
/* Like module_open, inside the root of `module`, which becomes the new module's too. */
struct module *module_open_beside(const struct module *module, const char *path);
/* The module's path with its links resolved inside its root. The caller frees it. */
char *module_real_path(const struct module *module);

/* MODULE_JIT: a descriptor, which the module keeps, for the jitdump file that the process
 * mapped, or -1 while it has mapped none. Read it with pread. */
int module_jitdump(const struct module *module);

/* Maps an ELF file, or returns nullptr. The descriptor may be closed afterwards. */
Elf *elf_map(int fd);

/* A module for a file on disk, or nullptr if it is not ELF. */
struct module *module_open(const char *path);
/* The same for a file that is open. The descriptor may be closed afterwards. */
struct module *module_from_fd(int fd, const char *path);
/* The JIT code of a running process. It takes a reference to `forked_from`, which may be nullptr.
 */
struct module *module_create_jit(pid_t pid, uint64_t started_ns, struct module *forked_from);
struct module *module_create_kernel(void);

/* The module for a mapping in the process of thread `tid`. It has no ELF handles
 * if that very file is out of reach. Returns nullptr if the file is there and is not ELF. */
struct module *module_for_mapping(pid_t tid, const struct mapping *mapping);
/* Tells a JIT module of the jitdump file that its process has just mapped. */
void module_set_jitdump(struct module *module, pid_t tid, const struct mapping *mapping);
/* Run-time address less link-time address, for a mapping of the module. Where several segments
 * explain the mapping, `likely` chooses. */
uint64_t module_bias(const struct module *module, const struct mapping *mapping, uint64_t likely);
