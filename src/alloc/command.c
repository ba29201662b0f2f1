/* Whether a command can take the library, and the environment that gives it. */
#include "private.h"

#include <errbar/module.h>

#include <gelf.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

/* Beside the binary in the build folder, and under the prefix once installed. */
static char *find_library(GError **error)
{
    g_autofree char *binary = g_file_read_link("/proc/self/exe", error);
    if (!binary)
        return nullptr;
    g_autofree char *folder = g_path_get_dirname(binary);
    g_autofree char *beside = g_canonicalize_filename(ALLOC_LIBRARY, folder);
    g_autofree char *installed = g_canonicalize_filename("../lib/errbar/" ALLOC_LIBRARY, folder);
    if (access(beside, R_OK) == 0)
        return g_steal_pointer(&beside);
    if (access(installed, R_OK) == 0)
        return g_steal_pointer(&installed);
    fail(error, "-m alloc needs %s or %s, and can read neither", installed, beside);
    return nullptr;
}

char **preload_environment(int segment, uint64_t token, GError **error)
{
    g_autofree char *library = find_library(error);
    if (!library)
        return nullptr;
    if (strpbrk(library, " :")) {
        fail(error, "LD_PRELOAD cannot hold %s.\nMove errbar to a path with no space or colon.",
             library);
        return nullptr;
    }
    /* Ours comes first, so that an allocator which the user preloads is the one that it calls. */
    g_autofree char *preload = g_strjoin(":", library, g_getenv("LD_PRELOAD"), nullptr);
    g_autofree char *ring =
        g_strdup_printf("%d:%" PRIu64 ":%d:%u", segment, token, getpid(), geteuid());
    char **environment = g_environ_setenv(g_get_environ(), "LD_PRELOAD", preload, true);
    /* AddressSanitizer would end the program for not coming first, though every call reaches it. */
    g_autofree char *asan =
        g_strjoin(":", "verify_asan_link_order=0", g_getenv("ASAN_OPTIONS"), nullptr);
    environment = g_environ_setenv(environment, "ASAN_OPTIONS", asan, true);
    return g_environ_setenv(environment, ALLOC_VARIABLE, ring, true);
}

/* The loader ignores LD_PRELOAD in a program that gains an identity or a capability. */
static bool gains_privilege(const char *path)
{
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return false;
    return (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
           (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", nullptr, 0) > 0);
}

/* The name of its loader, for g_free, or nullptr. */
static char *interpreter_of(Elf *elf)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        const Elf_Data *name =
            segment.p_type == PT_INTERP
                ? elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_BYTE)
                : nullptr;
        if (name)
            return g_strndup(name->d_buf, name->d_size);
    }
    return nullptr;
}

static bool exports(Elf *elf, const char *wanted)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
            continue;
        Elf_Data *symbols = elf_getdata(section, nullptr);
        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
            if (symbol.st_shndx != SHN_UNDEF &&
                g_strcmp0(elf_strptr(elf, header.sh_link, symbol.st_name), wanted) == 0)
                return true;
    }
    return false;
}

static const char *obstacle_in(Elf *elf)
{
    g_autofree char *interpreter = interpreter_of(elf);
    if (gelf_getclass(elf) != ELFCLASS64)
        return "is a 32-bit program";
    if (!interpreter) /* unless it is the loader itself */
        return exports(elf, "_r_debug") ? nullptr : "is linked statically";
    if (strstr(interpreter, "ld-musl"))
        return "is built on musl";
    return exports(elf, "malloc") ? "has a malloc of its own, which comes before any library's"
                                  : nullptr;
}

bool alloc_check_program(const char *program, GError **error)
{
    g_autofree char *path = g_find_program_in_path(program);
    struct module *module = path ? module_open(path) : nullptr;
    const char *obstacle = module && module->names_elf ? obstacle_in(module->names_elf) : nullptr;
    if (module && gains_privilege(path))
        obstacle = "is setuid or setgid or has capabilities, so it ignores LD_PRELOAD";
    g_clear_pointer(&module, module_unref);
    return !obstacle ||
           fail(error,
                "-m alloc preloads a library in place of glibc's malloc, but %s %s.\n"
                "-e page-faults shows where any program first touches its memory. To record only "
                "the programs that this one starts, put 'env' before it.",
                program, obstacle);
}
