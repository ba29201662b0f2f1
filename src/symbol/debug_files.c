#include "debug_files.h"

#include "sections.h"

#include <fts.h>
#include <libdeflate.h>

#define DEBUG_ROOT "/usr/lib/debug"

/* What makes a file the right one: a build id, or else the checksum in a debug link. */
struct wanted {
    struct debug_search *search;
    const struct module *module; /* whose root is searched, or nullptr */
    const char *build_id;
    uint32_t checksum;
    struct module *best;
};

bool has_dwarf(Elf *elf)
{
    return section_named(elf, ".debug_info").handle || section_named(elf, ".zdebug_info").handle;
}

bool is_build_id(const char *text)
{
    return strlen(text) > 2 && !text[strspn(text, "0123456789abcdef")];
}

static bool is_wanted(const struct wanted *wanted, const struct module *file)
{
    if (*wanted->build_id && *file->build_id)
        return strcmp(wanted->build_id, file->build_id) == 0;
    size_t size = 0;
    const char *bytes = elf_rawfile(file->names_elf, &size);
    return bytes && libdeflate_crc32(0, bytes, size) == wanted->checksum;
}

/* Takes over `file`. A file with DWARF ends the search, and one with only symbols is second best.
 */
static bool consider(struct wanted *wanted, struct module *file)
{
    /* A debug link may bear the binary's own name. */
    if (!file || (wanted->module && g_strcmp0(file->identity, wanted->module->identity) == 0)) {
        module_unref(file);
        return false;
    }
    const bool is_full =
        has_dwarf(file->names_elf) || section_named(file->names_elf, ".debug_str").handle;
    bool is_better = is_full || (!wanted->best && section_named(file->names_elf, ".symtab").handle);
    if (is_better && !is_wanted(wanted, file)) {
        notes_add(wanted->search->notes, NOTE_WARNING,
                  "ignored the debug file %s, which belongs to another build", file->path);
        is_better = false;
    }
    struct module *loser = is_better ? wanted->best : file;
    if (is_better)
        wanted->best = file;
    module_unref(loser);
    return is_better && is_full;
}

/* A path that the target gave stays inside its root. */
static bool try_beside(struct wanted *wanted, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);
    return wanted->module && consider(wanted, module_open_beside(wanted->module, path));
}

/* Installed debug files may be the target's or ours. */
static bool try_installed(struct wanted *wanted, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(DEBUG_ROOT, folder, name, nullptr);
    return try_beside(wanted, "", path) || consider(wanted, module_open(path));
}

static void index_file(GHashTable *files, const char *path)
{
    struct module *file = module_open(path);
    if (!file)
        return;
    GPtrArray *paths = g_hash_table_lookup(files, file->build_id);
    if (!paths) {
        paths = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(files, g_strdup(file->build_id), paths);
    }
    g_ptr_array_add(paths, g_strdup(path));
    module_unref(file);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void index_folders(struct debug_search *search)
{
    search->folder_files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    FTS *walk = fts_open((char *const *)search->options->folders,
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
    if (!walk)
        return;
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            index_file(search->folder_files, entry->fts_path);
        else if (entry->fts_errno)
            notes_add(search->notes, NOTE_WARNING, "cannot look for symbols in %s: %s",
                      entry->fts_path, g_strerror(entry->fts_errno));
    }
    fts_close(walk);
}

/* The paths of the files under the user's folders that have this build id, or nullptr. */
static const GPtrArray *files_in_folders(struct debug_search *search, const char *build_id)
{
    if (!*build_id || !search->options->folders || !*search->options->folders)
        return nullptr;
    if (!search->folder_files)
        index_folders(search);
    return g_hash_table_lookup(search->folder_files, build_id);
}

static bool try_build_id(struct wanted *wanted)
{
    const char *id = wanted->build_id;
    const GPtrArray *paths = files_in_folders(wanted->search, id);
    for (guint i = 0; paths && i < paths->len; i++)
        if (consider(wanted, module_open(paths->pdata[i])))
            return true;
    g_autofree char *name =
        is_build_id(id) ? g_strdup_printf("%.2s/%s.debug", id, id + 2) : nullptr;
    return name && try_installed(wanted, ".build-id", name);
}

static bool try_link(struct wanted *wanted, const char *name)
{
    const char *const *folders = wanted->search->options->folders;
    for (; folders && *folders; folders++) {
        g_autofree char *path = g_build_filename(*folders, name, nullptr);
        if (consider(wanted, module_open(path)))
            return true;
    }
    g_autofree char *home = g_path_get_dirname(wanted->module->path);
    g_autofree char *hidden = g_build_filename(home, ".debug", nullptr);
    return try_beside(wanted, home, name) || try_beside(wanted, hidden, name) ||
           try_installed(wanted, home, name);
}

struct module *find_debug_file(struct debug_search *search, const struct module *module)
{
    const struct section section = section_named(module->names_elf, ".gnu_debuglink");
    struct cursor link = section_bytes(&section);
    const char *name = cursor_string(&link);
    cursor_take(&link, cursor_left(&link) % 4);
    struct wanted wanted = {search, module, module->build_id, cursor_u32(&link), nullptr};
    if (!try_build_id(&wanted) && name && !strchr(name, '/'))
        try_link(&wanted, name);
    return wanted.best;
}

struct module *find_supplement(struct debug_search *search, const struct module *module,
                               const struct module *debug, const char *path, const char *build_id)
{
    struct wanted wanted = {.search = search, .module = module, .build_id = build_id};
    if (try_build_id(&wanted))
        return wanted.best;
    /* The path is of the root that the debug file is in. A relative one starts from that file
     * itself, not from a build-id link to it. */
    wanted.module = debug;
    g_autofree char *real = module_real_path(debug);
    g_autofree char *home = g_path_get_dirname(real);
    try_beside(&wanted, *path == '/' ? "" : home, path);
    return wanted.best;
}

struct module *find_program(struct debug_search *search, const char *build_id)
{
    const GPtrArray *paths = files_in_folders(search, build_id);
    for (guint i = 0; paths && i < paths->len; i++) {
        struct module *file = module_open(paths->pdata[i]);
        if (file && section_named(file->names_elf, ".text").handle)
            return file;
        module_unref(file);
    }
    struct wanted wanted = {.search = search, .build_id = build_id};
    try_build_id(&wanted);
    return wanted.best;
}

void debug_search_deinit(struct debug_search *search)
{
    g_clear_pointer(&search->folder_files, g_hash_table_unref);
    g_clear_pointer(&search->downloader, downloader_destroy);
}
