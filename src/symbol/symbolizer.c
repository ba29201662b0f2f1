#include <errbar/symbol.h>

#include "jit_names.h"
#include "kernel.h"
#include "naming.h"
#include "ranges.h"

/* An address that has been seen. */
struct site {
    const struct module *module;
    uint64_t address;
    uint32_t location;
    uint32_t jit_use; /* in its module's `uses`, or NO_ID outside JIT code */
};

/* A stretch of time in which a JIT address meant one thing. */
struct jit_use {
    uint64_t address, first_ns;
    uint64_t entry;   /* from jit_names_find */
    uint32_t version; /* of the names when that answer was last known to hold, or 0 */
    uint32_t location;
};

struct known_module {
    struct module *module;
    uint32_t id;           /* in the profile, or NO_ID if that has no frame of it */
    struct ranges pending; /* addresses and the locations that await their lines */
    struct file_names *file;
    bool unusable; /* the file is out of reach, or changed while in use */
    bool download_tried;
    struct jit_names *jit;
    TABLE_OF(struct jit_use) uses;
};

struct symbolizer {
    struct symbol_options options;
    struct debug_search search;
    struct naming naming;
    struct row_index site_index;
    TABLE_OF(struct site) sites;
    GHashTable *modules; /* struct module to struct known_module */
    GPtrArray *waiting;  /* the known modules that have pending addresses */
    struct kernel_names *kernel;
    struct source_frames frames;
    unsigned missing_files;
    bool told_of_build_ids;
};

static void known_module_destroy(void *opaque)
{
    struct known_module *known = opaque;
    g_clear_pointer(&known->file, file_names_destroy);
    g_clear_pointer(&known->jit, jit_names_destroy);
    ranges_deinit(&known->pending);
    g_free(known->uses.rows);
    module_unref(known->module);
    g_free(known);
}

struct symbolizer *symbolizer_create(const struct symbol_options *options, struct notes *notes)
{
    struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);
    symbolizer->options = *options;
    symbolizer->search = (struct debug_search){.options = &symbolizer->options, .notes = notes};
    symbolizer->naming.signatures = options->signatures;
    symbolizer->modules = g_hash_table_new_full(nullptr, nullptr, nullptr, known_module_destroy);
    symbolizer->waiting = g_ptr_array_new();
    return symbolizer;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    naming_forget(&symbolizer->naming);
    g_hash_table_unref(symbolizer->modules);
    g_ptr_array_unref(symbolizer->waiting);
    g_clear_pointer(&symbolizer->kernel, kernel_names_destroy);
    debug_search_deinit(&symbolizer->search);
    row_index_deinit(&symbolizer->site_index);
    g_free(symbolizer->sites.rows);
    g_free(symbolizer->frames.rows);
    g_free(symbolizer);
}

static gboolean leave_profile(void *, void *value, void *)
{
    struct known_module *known = value;
    const bool unused = known->id == NO_ID;
    known->id = NO_ID;
    known->pending.count = known->uses.count = 0;
    return unused;
}

void symbolizer_begin(struct symbolizer *symbolizer, struct profile *profile)
{
    naming_forget(&symbolizer->naming);
    symbolizer->naming.profile = profile;
    row_index_deinit(&symbolizer->site_index);
    symbolizer->sites.count = 0;
    g_ptr_array_set_size(symbolizer->waiting, 0);
    g_hash_table_foreach_remove(symbolizer->modules, leave_profile, nullptr);
}

static struct known_module *know(struct symbolizer *symbolizer, struct module *module)
{
    /* Each use of a child's code counts for its parent's too, whose names so outlast the child's.
     */
    const struct known_module *parent =
        module->forked_from ? know(symbolizer, module->forked_from) : nullptr;
    struct known_module *known = g_hash_table_lookup(symbolizer->modules, module);
    if (!known) {
        known = g_new(struct known_module, 1);
        *known = (struct known_module){.module = module_ref(module), .id = NO_ID};
        if (module->kind == MODULE_JIT)
            known->jit =
                jit_names_create(module, parent ? parent->jit : nullptr, symbolizer->search.notes);
        g_hash_table_insert(symbolizer->modules, module, known);
    }
    /* The addresses of an unreachable file are file offsets. With its build id in the profile,
     * they would later be looked up as link-time addresses and get wrong names. */
    if (known->id == NO_ID)
        known->id = profile_module(
            symbolizer->naming.profile, module->path,
            module->kind == MODULE_FILE && !module->names_elf ? "" : module->build_id);
    return known;
}

static void await_lines(struct symbolizer *symbolizer, struct known_module *known, uint64_t address,
                        uint32_t value)
{
    if (!known->pending.count)
        g_ptr_array_add(symbolizer->waiting, known);
    ranges_add(&known->pending, address, 1, value);
}

static uint32_t locate_jit(struct symbolizer *symbolizer, struct site *site, struct module *module,
                           uint64_t time_ns)
{
    struct known_module *known = know(symbolizer, module);
    const uint32_t version = jit_names_update(known->jit, time_ns);
    struct jit_use *use = site->jit_use == NO_ID ? nullptr : &known->uses.rows[site->jit_use];
    if (use && use->version == version && time_ns >= use->first_ns)
        return use->location;

    bool superseded = false, ignored;
    const uint64_t entry = jit_names_find(known->jit, site->address, time_ns, &superseded);
    /* A runtime may announce code after running it, and the earlier samples are then of it too. */
    if (use && !use->entry && entry) {
        use->entry = jit_names_find(known->jit, site->address, use->first_ns, &ignored);
        await_lines(symbolizer, known, site->address, site->jit_use);
    }
    if (!use || use->entry != entry) {
        const uint32_t location =
            profile_add_location(symbolizer->naming.profile, known->id, site->address);
        site->jit_use = known->uses.count;
        TABLE_APPEND(known->uses, (struct jit_use){site->address, time_ns, entry, 0, location});
        use = &known->uses.rows[site->jit_use];
        await_lines(symbolizer, known, site->address, site->jit_use);
    }
    use->version = superseded ? 0 : version;
    return use->location;
}

static void add_site(struct symbolizer *symbolizer, const struct frame *frame)
{
    struct site site = {frame->module, frame->address, NO_ID, NO_ID};
    if (!frame->module) {
        site.location = profile_add_location(symbolizer->naming.profile, NO_ID, 0);
        label_location(&symbolizer->naming, site.location, CODE_NATIVE, "[unknown]");
    } else if (frame->module->kind != MODULE_JIT) {
        struct known_module *known = know(symbolizer, frame->module);
        site.location = profile_add_location(symbolizer->naming.profile, known->id, site.address);
        await_lines(symbolizer, known, site.address, site.location);
    }
    TABLE_APPEND(symbolizer->sites, site);
}

static bool is_site(const void *rows, uint32_t row, const void *key)
{
    const struct site *site = (const struct site *)rows + row;
    const struct frame *frame = key;
    return site->address == frame->address && site->module == frame->module;
}

uint32_t symbolizer_locate(struct symbolizer *symbolizer, const struct frame *frame,
                           uint64_t time_ns)
{
    const struct frame key = {frame->module, frame->module ? frame->address : 0};
    const uint32_t row = row_index_intern(
        &symbolizer->site_index, hash_mix(key.address + ((uintptr_t)key.module << 20)), &key,
        is_site, symbolizer->sites.rows, symbolizer->sites.count);
    if (row == symbolizer->sites.count)
        add_site(symbolizer, &key);
    struct site *site = &symbolizer->sites.rows[row];
    return site->location != NO_ID ? site->location
                                   : locate_jit(symbolizer, site, key.module, time_ns);
}

static void name_by_offsets(struct symbolizer *symbolizer, const struct ranges *pending)
{
    for (uint32_t i = 0; i < pending->count; i++) {
        const struct source_frame frame = {.offset = pending->rows[i].start, .form = NAME_OFFSET};
        name_location(&symbolizer->naming, pending->rows[i].value, CODE_NATIVE, &frame, 1);
    }
}

static void warn_of_missing_file(struct symbolizer *symbolizer, const struct module *module)
{
    enum { MOST_NAMED = 3 };
    if (symbolizer->missing_files++ < MOST_NAMED)
        notes_add(symbolizer->search.notes, NOTE_WARNING,
                  "%s was deleted, replaced or out of reach, so its code is shown as offsets",
                  module->path);
    else
        notes_add(symbolizer->search.notes, NOTE_WARNING,
                  "more files were out of reach, and their code is shown as offsets");
}

/* Said while recording, since by the time of `report --symbols` it is too late. */
static void tell_of_build_ids(struct symbolizer *symbolizer, const struct known_module *known)
{
    if (symbolizer->told_of_build_ids || !file_names_are_lost(known->file))
        return;
    symbolizer->told_of_build_ids = true;
    notes_add(symbolizer->search.notes, NOTE_INFO,
              "%s is stripped and has no build id, so its offsets cannot be named later; "
              "-Wl,--build-id links one in",
              known->module->path);
}

static void resolve_file(struct symbolizer *symbolizer, struct known_module *known)
{
    struct ranges *pending = &known->pending;
    if (!known->module->names_elf && !known->unusable) {
        warn_of_missing_file(symbolizer, known->module);
        known->unusable = true;
    }
    if (known->unusable) {
        name_by_offsets(symbolizer, pending);
        return;
    }
    if (!known->file)
        known->file = file_names_create(&symbolizer->search, known->module, nullptr);
    ranges_sort(pending);
    struct source_frames *frames = &symbolizer->frames;
    if (file_names_intact(known->file)) {
        bool any_offset = false;
        for (uint32_t i = 0; i < pending->count; i++) {
            file_names_describe(known->file, pending->rows[i].start, frames);
            name_location(&symbolizer->naming, pending->rows[i].value, CODE_NATIVE, frames->rows,
                          frames->count);
            any_offset |= frames->rows[0].form == NAME_OFFSET;
        }
        if (any_offset)
            tell_of_build_ids(symbolizer, known);
    }
    known->unusable = !file_names_intact(known->file);
    if (known->unusable) {
        notes_add(symbolizer->search.notes, NOTE_WARNING,
                  "%s or its debug file changed while in use, so some of its code has no names",
                  known->module->path);
        name_by_offsets(symbolizer, pending);
    }
}

static void resolve_kernel(struct symbolizer *symbolizer, const struct ranges *pending)
{
    if (!symbolizer->kernel)
        symbolizer->kernel = kernel_names_create(nullptr, symbolizer->search.notes);
    for (uint32_t i = 0; i < pending->count; i++) {
        const char *name = kernel_name(symbolizer->kernel, pending->rows[i].start);
        const struct source_frame frame = {.name = name ? name : "[kernel]", .form = NAME_SYMBOL};
        name_location(&symbolizer->naming, pending->rows[i].value, CODE_KERNEL, &frame, 1);
    }
}

static void resolve_jit_use(struct symbolizer *symbolizer, const struct known_module *known,
                            const struct jit_use *use)
{
    g_autofree char *name = jit_name(known->jit, use->address, use->first_ns);
    label_location(&symbolizer->naming, use->location, CODE_JIT, name ? name : "[jit]");
}

/* Runtimes buffer their files, and Java writes its map only as it exits. */
static void retry_jit(struct symbolizer *symbolizer, struct known_module *known)
{
    jit_names_update(known->jit, UINT64_MAX);
    if (known->uses.count && !jit_names_any(known->jit))
        notes_add(symbolizer->search.notes, NOTE_INFO,
                  "generated code is shown as [jit] because its runtime wrote no perf map or "
                  "jitdump; 'man errbar-symbols' lists the flags that make it write one");
    for (uint32_t i = 0; i < known->uses.count; i++) {
        struct jit_use *use = &known->uses.rows[i];
        const uint64_t entry = jit_names_find(known->jit, use->address, use->first_ns, &(bool){});
        if (!jit_entry_corrects(entry, use->entry))
            continue;
        use->entry = entry;
        await_lines(symbolizer, known, use->address, i);
    }
}

/* Downloads wait for the end, so that a slow server never holds up a recording. */
static void retry_with_download(struct symbolizer *symbolizer, struct known_module *known)
{
    if (!known->file || known->download_tried || file_names_have_dwarf(known->file))
        return;
    known->download_tried = true;
    const struct module *module = known->module;
    struct module *debug = download_debug_file(&symbolizer->search, module->build_id, module->path);
    if (!debug)
        return;
    naming_forget(&symbolizer->naming);
    file_names_destroy(known->file);
    known->file = file_names_create(&symbolizer->search, module, debug);
    for (uint32_t i = 0; i < symbolizer->sites.count; i++) {
        const struct site *site = &symbolizer->sites.rows[i];
        if (site->module == module)
            await_lines(symbolizer, known, site->address, site->location);
    }
}

static void resolve_pending(struct symbolizer *symbolizer)
{
    for (guint i = 0; i < symbolizer->waiting->len; i++) {
        struct known_module *known = symbolizer->waiting->pdata[i];
        if (known->module->kind == MODULE_FILE)
            resolve_file(symbolizer, known);
        else if (known->module->kind == MODULE_KERNEL)
            resolve_kernel(symbolizer, &known->pending);
        else
            for (uint32_t at = 0; at < known->pending.count; at++)
                resolve_jit_use(symbolizer, known,
                                &known->uses.rows[known->pending.rows[at].value]);
        known->pending.count = 0;
    }
    g_ptr_array_set_size(symbolizer->waiting, 0);
}

void symbolizer_resolve(struct symbolizer *symbolizer, bool final)
{
    resolve_pending(symbolizer);
    if (!final)
        return;
    GHashTableIter modules;
    g_hash_table_iter_init(&modules, symbolizer->modules);
    for (void *value; g_hash_table_iter_next(&modules, nullptr, &value);) {
        struct known_module *known = value;
        if (known->jit)
            retry_jit(symbolizer, known);
        else if (symbolizer->options.debuginfod)
            retry_with_download(symbolizer, known);
    }
    resolve_pending(symbolizer);
}

void symbolizer_retire(struct symbolizer *symbolizer, struct module *module)
{
    /* Each takes two or more of the 65,530 mappings that a process may have. */
    enum { MOST_KEPT_OPEN = 4096 };
    struct known_module *known = g_hash_table_lookup(symbolizer->modules, module);
    if (!known || module->kind != MODULE_FILE ||
        g_hash_table_size(symbolizer->modules) <= MOST_KEPT_OPEN)
        return;
    resolve_pending(symbolizer);
    naming_forget(&symbolizer->naming);
    g_clear_pointer(&known->file, file_names_destroy);
    known->unusable = true;
    /* The module itself stays, so that no other takes the address that its sites are known by. */
    module_close(module);
}
