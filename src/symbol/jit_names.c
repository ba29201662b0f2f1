#include "jit_names.h"

#include "jit_code.h"

#include <errno.h>
#include <sys/stat.h>

/* File times come from a clock that lags by up to a tick, and /proc rounds start times. */
#define CLOCK_SLACK_NS (20 * NS_PER_MS)
/* Keeps the entries of one generation apart from those of the next. */
#define INHERITED_ENTRY (UINT64_C(1) << 56)

struct jit_names {
    const struct module *module;
    struct jit_names *inherited;
    struct notes *notes;
    struct jit_file dump; /* the module owns its descriptor */
    struct jit_file map;
    uint64_t updated_ns;
    uint32_t version;
};

struct jit_names *jit_names_create(const struct module *module, struct jit_names *inherited,
                                   struct notes *notes)
{
    struct jit_names *names = g_new(struct jit_names, 1);
    *names =
        (struct jit_names){module, inherited, notes, .dump.fd = -1, .map.fd = -1, .version = 1};
    return names;
}

static void close_map(struct jit_names *names)
{
    fd_clear(&names->map.fd);
    jit_code_deinit(&names->map.code);
    names->map = (struct jit_file){.fd = -1};
}

void jit_names_destroy(struct jit_names *names)
{
    close_map(names);
    jit_code_deinit(&names->dump.code);
    g_free(names);
}

static bool has_trusted_owner(const struct jit_names *names, const struct stat *status,
                              const char *name)
{
    const bool trusted = status->st_uid == names->module->owner || status->st_uid == 0;
    if (!trusted)
        notes_add(names->notes, NOTE_WARNING, "ignored %s: it belongs to another user", name);
    return trusted;
}

/* Anyone may write in /tmp, so the file counts only if the process itself could have made it. */
static int open_map(const struct jit_names *names)
{
    const struct module *module = names->module;
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", module->inner_pid);
    scoped_fd int fd = module_open_in_root(module, path, false);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        if (errno != ENOENT && errno != ESRCH)
            notes_add(names->notes, NOTE_WARNING, "ignored %s: it is not a readable, regular file",
                      path);
        return -1;
    }
    if (!has_trusted_owner(names, &status, path))
        return -1;
    if (timespec_ns(status.st_mtim) + CLOCK_SLACK_NS < module->started_ns)
        return -1; /* left by an earlier process with this id */
    return g_steal_fd(&fd);
}

/* Java writes the whole map anew each time that it is asked to. */
static bool map_was_rewritten(const struct jit_file *map, const struct stat *status)
{
    if ((uint64_t)status->st_size < map->read)
        return true;
    const uint32_t count = map->code.pieces.count;
    g_autofree char *last = count ? perf_map_name(map, &map->code.pieces.rows[count - 1]) : nullptr;
    return count && !last;
}

static void update_map(struct jit_names *names)
{
    struct jit_file *map = &names->map;
    struct stat status;
    if (map->fd < 0 || (fstat(map->fd, &status) == 0 &&
                        (status.st_nlink == 0 || map_was_rewritten(map, &status)))) {
        /* A map that was deleted serves until another takes its place. */
        const int fd = open_map(names);
        if (fd >= 0) {
            close_map(names);
            map->fd = fd;
            names->version++;
        }
    }
    if (map->fd >= 0 && fstat(map->fd, &status) == 0 && (uint64_t)status.st_size > map->read)
        perf_map_read(map, (uint64_t)status.st_size);
}

static void read_files(struct jit_names *names)
{
    names->updated_ns = now_ns();
    const uint64_t read_before = names->dump.read + names->map.read;
    struct stat status;
    names->dump.fd = module_jitdump(names->module);
    if (names->dump.fd >= 0 && fstat(names->dump.fd, &status) == 0 &&
        has_trusted_owner(names, &status, "a jitdump file"))
        jitdump_read(&names->dump, (uint64_t)status.st_size);
    update_map(names);
    names->version += names->dump.read + names->map.read != read_before;
}

uint32_t jit_names_update(struct jit_names *names, uint64_t time_ns)
{
    if (time_ns >= names->updated_ns)
        read_files(names);
    return names->version + (names->inherited ? jit_names_update(names->inherited, time_ns) : 0);
}

uint64_t jit_names_find(const struct jit_names *names, uint64_t address, uint64_t time_ns,
                        bool *superseded)
{
    const struct jit_piece *piece = jit_code_find(&names->dump.code, address, time_ns, superseded);
    if (piece)
        return 2 * piece->offset;
    piece = jit_code_find(&names->map.code, address, time_ns, superseded);
    if (piece)
        return 2 * piece->offset + 1;
    const uint64_t entry =
        names->inherited ? jit_names_find(names->inherited, address, time_ns, superseded) : 0;
    return entry ? entry + INHERITED_ENTRY : 0;
}

char *jit_name(const struct jit_names *names, uint64_t address, uint64_t time_ns)
{
    bool superseded;
    const struct jit_piece *piece = jit_code_find(&names->dump.code, address, time_ns, &superseded);
    if (piece)
        return jitdump_name(&names->dump, piece);
    piece = jit_code_find(&names->map.code, address, time_ns, &superseded);
    if (piece)
        return perf_map_name(&names->map, piece);
    return names->inherited ? jit_name(names->inherited, address, time_ns) : nullptr;
}

bool jit_names_any(const struct jit_names *names)
{
    return names->dump.code.pieces.count || names->map.code.pieces.count ||
           (names->inherited && jit_names_any(names->inherited));
}

/* A perf map has no times, so what it said when the sample was taken stands, unless it was a
 * parent's. */
bool jit_entry_corrects(uint64_t later, uint64_t first)
{
    const bool is_timed = later % 2 == 0,
               is_nearer = later / INHERITED_ENTRY < first / INHERITED_ENTRY;
    return later && later != first && (!first || is_timed || is_nearer);
}
