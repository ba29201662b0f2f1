/* The names of frames, and which frames count as one function. */
#include "private.h"

#include <inttypes.h>

enum { ROLE_COUNT = ROLE_STATE + 1 };

struct spelling {
    uint32_t row_of_role[ROLE_COUNT];
};

struct namer {
    struct tree *tree;
    GHashTable *spellings; /* kind and folded spelling -> 1 + index in `by_spelling` */
    TABLE_OF(struct spelling) by_spelling;
    uint32_t *known;       /* 1 + row, by the profile's line with `lines`, else by its function */
    GHashTable *namesakes; /* tasks, one for each pid and thread name -> whether threads share it */
    GString *scratch;
};

void spell_for_folded(char *name, bool leaf)
{
    for (char *at = name; (at = strchr(at, ';'));)
        *at = ':';
    if (*name == '#')
        *name = '_';
    char *space = leaf ? strrchr(name, ' ') : nullptr;
    for (; space && !space[1 + strspn(space + 1, "0123456789.")]; space = strrchr(name, ' '))
        *space = '_';
}

static guint hash_namesake(const void *key)
{
    const struct profile_task *task = key;
    return (guint)(hash_mix((uintptr_t)task->thread + (uint64_t)task->pid) >> 32);
}

static gboolean are_namesakes(const void *left, const void *right)
{
    const struct profile_task *a = left, *b = right;
    return a->pid == b->pid && a->thread == b->thread && a->process == b->process;
}

struct namer *namer_create(struct tree *tree)
{
    const struct profile *profile = tree->profile;
    struct namer *namer = g_new0(struct namer, 1);
    namer->tree = tree;
    namer->spellings = g_hash_table_new(g_str_hash, g_str_equal);
    namer->known =
        g_new0(uint32_t, tree->view.lines ? profile->lines.count : profile->functions.count);
    namer->namesakes = g_hash_table_new(hash_namesake, are_namesakes);
    namer->scratch = g_string_new(nullptr);
    for (uint32_t i = 0; tree->view.threads && i < profile->tasks.count; i++) {
        struct profile_task *task = &profile->tasks.rows[i];
        const bool shared = g_hash_table_contains(namer->namesakes, task);
        g_hash_table_insert(namer->namesakes, task, shared ? task : nullptr);
    }
    return namer;
}

void namer_destroy(struct namer *namer)
{
    g_hash_table_unref(namer->spellings);
    g_hash_table_unref(namer->namesakes);
    g_string_free(namer->scratch, true);
    g_free(namer->by_spelling.rows);
    g_free(namer->known);
    g_free(namer);
}

static uint32_t intern_spelling(struct namer *namer, const struct tree_function *function)
{
    GString *key = g_string_truncate(namer->scratch, 0);
    g_string_append_c(key, (char)('0' + function->kind));
    g_string_append(key, function->name);
    spell_for_folded(key->str + 1, true);
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(namer->spellings, key->str));
    if (known)
        return known - 1;
    TABLE_APPEND(namer->by_spelling, (struct spelling){});
    g_hash_table_insert(namer->spellings, g_string_chunk_insert(namer->tree->text, key->str),
                        GUINT_TO_POINTER(namer->by_spelling.count));
    return namer->by_spelling.count - 1;
}

static void add_module(struct namer *namer, struct tree_function *row, const char *module)
{
    if (!*row->module)
        row->module = module;
    if (!*module || g_str_equal(row->module, module) || g_str_has_suffix(row->module, ", ..."))
        return;
    g_auto(GStrv) listed = g_strsplit(row->module, ", ", -1);
    if (g_strv_contains((const char *const *)listed, module))
        return;
    g_string_printf(namer->scratch, "%s, %s", row->module, listed[1] ? "..." : module);
    row->module = g_string_chunk_insert(namer->tree->text, namer->scratch->str);
}

static uint32_t intern_row(struct namer *namer, struct tree_function function)
{
    struct tree *tree = namer->tree;
    function.spelling = intern_spelling(namer, &function);
    uint32_t *row = &namer->by_spelling.rows[function.spelling].row_of_role[function.role];
    if (*row) {
        add_module(namer, &tree->functions.rows[*row - 1], function.module);
    } else {
        TABLE_APPEND(tree->functions, function);
        *row = tree->functions.count;
    }
    return *row - 1;
}

uint32_t namer_frame(struct namer *namer, const char *name, enum frame_role role)
{
    name = g_string_chunk_insert_const(namer->tree->text, name);
    return intern_row(namer,
                      (struct tree_function){
                          .name = name, .bare_name = name, .module = "", .file = "", .role = role});
}

uint32_t namer_thread(struct namer *namer, const struct profile_task *task)
{
    if (!namer->tree->view.threads && task->tid != TID_OF_FOLDED_FRAME)
        return NO_ID;
    if (task->tid <= 0 || (*task->thread && !g_hash_table_lookup(namer->namesakes, task)))
        return *task->thread ? namer_frame(namer, task->thread, ROLE_THREAD) : NO_ID;
    g_autofree char *name =
        g_strdup_printf("%s/%" PRId32, *task->thread ? task->thread : "thread", task->tid);
    return namer_frame(namer, name, ROLE_THREAD);
}

static uint32_t name_line(struct namer *namer, const struct profile_line *line)
{
    const struct profile *profile = namer->tree->profile;
    const struct profile_function *function = &profile->functions.rows[line->function];
    struct tree_function row = {
        .name = *function->name ? function->name : "[unknown]",
        .module = function->module == NO_ID ? "" : profile->modules.rows[function->module].name,
        .file = "",
        .kind = function->kind,
    };
    row.bare_name = row.name;
    if (namer->tree->view.lines && line->line) {
        g_string_printf(namer->scratch, "%s (%s:%" PRIu32 ")", row.name, basename(function->file),
                        line->line);
        row.name = g_string_chunk_insert_const(namer->tree->text, namer->scratch->str);
        row.file = function->file;
        row.line = line->line;
    }
    return intern_row(namer, row);
}

uint32_t namer_line(struct namer *namer, uint32_t line)
{
    const struct profile_line *row = &namer->tree->profile->lines.rows[line];
    uint32_t *known = &namer->known[namer->tree->view.lines ? line : row->function];
    if (!*known)
        *known = name_line(namer, row) + 1;
    return *known - 1;
}
