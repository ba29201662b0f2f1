#include "files.h"

#include <inttypes.h>

/* Each open file takes two of the 65,530 mappings that a process may have. */
enum { MOST_OPEN_FILES = 8192 };

struct file_set {
    GPtrArray *files;
    GHashTable *by_key; /* several keys can lead to one file */
    module_retirer *retire;
    void *context;
};

struct file_set *file_set_create(module_retirer *retire, void *context)
{
    const struct file_set set = {g_ptr_array_new(),
                                 g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
                                 retire, context};
    return g_memdup2(&set, sizeof set);
}

static void close_file(struct code_file *file)
{
    if (file->table)
        unwind_table_destroy(file->table);
    file->set->retire(file->set->context, file->module);
    g_free(file);
}

void file_set_destroy(struct file_set *set)
{
    for (guint i = 0; i < set->files->len; i++)
        close_file(set->files->pdata[i]);
    g_ptr_array_unref(set->files);
    g_hash_table_unref(set->by_key);
    g_free(set);
}

static gboolean is_idle(void *, void *value, void *)
{
    const struct code_file *file = value;
    return !file->users && !file->used_lately;
}

void file_set_sweep(struct file_set *set, bool all_idle)
{
    if (!all_idle && set->files->len < MOST_OPEN_FILES)
        return;
    g_hash_table_foreach_remove(set->by_key, is_idle, nullptr);
    for (guint i = set->files->len; i-- > 0;) {
        struct code_file *file = set->files->pdata[i];
        if (is_idle(nullptr, file, nullptr))
            close_file(g_ptr_array_remove_index_fast(set->files, i));
        else
            file->used_lately = false;
    }
}

static char *inode_key(dev_t device, uint64_t inode, uint64_t generation)
{
    return g_strdup_printf("inode %jx %" PRIx64 " %" PRIx64, (uintmax_t)device, inode, generation);
}

static char *mapping_key(const struct mapping *mapping)
{
    if (mapping->build_id_size) {
        /* A stripped copy has the same build id, so the path counts too. */
        g_autofree char *id = g_base64_encode(mapping->build_id, mapping->build_id_size);
        return g_strconcat("id ", id, mapping->path, nullptr);
    }
    if (*mapping->path == '/')
        return inode_key(mapping->device, mapping->inode, mapping->generation);
    return g_strconcat(mapping->start > UINT32_MAX ? "64 " : "32 ", mapping->path, nullptr);
}

static struct code_file *add_file(struct file_set *set, struct module *module)
{
    struct code_file *file =
        module->identity ? g_hash_table_lookup(set->by_key, module->identity) : nullptr;
    if (file && module_intact(file->module)) {
        module_unref(module);
        return file;
    }
    file = g_new0(struct code_file, 1);
    *file = (struct code_file){.module = module, .set = set};
    g_ptr_array_add(set->files, file);
    if (module->unwind_elf) {
        file->table = unwind_table_create(module->unwind_elf);
        g_hash_table_insert(set->by_key, g_strdup(module->identity), file);
        /* This is how /proc will name it, even once it is deleted. */
        g_hash_table_insert(set->by_key, inode_key(module->device, module->inode, 0), file);
    }
    return file;
}

static bool still_serves(const struct code_file *file, pid_t tid, const struct mapping *mapping)
{
    if (!file->table)
        return file->sought_through == tid;
    return *mapping->path != '/' || module_intact(file->module);
}

enum file_search file_set_find(struct file_set *set, pid_t tid, const struct mapping *mapping,
                               bool may_block, struct code_file **file)
{
    g_autofree char *key = mapping_key(mapping);
    struct code_file *known = g_hash_table_lookup(set->by_key, key);
    if (!known || !still_serves(known, tid, mapping)) {
        if (!may_block)
            return FILE_WOULD_BLOCK;
        struct module *module = module_for_mapping(tid, mapping);
        if (!module)
            return FILE_NOT_ELF;
        if (known && !known->table && !module->unwind_elf)
            module_unref(module);
        else
            known = add_file(set, module);
        known->sought_through = tid;
        g_hash_table_insert(set->by_key, g_steal_pointer(&key), known);
    }
    known->used_lately = true;
    *file = known;
    return FILE_FOUND;
}

struct code_file *file_set_add_jit(struct file_set *set, struct module *module)
{
    const struct code_file file = {.module = module, .set = set, .users = 1};
    return g_memdup2(&file, sizeof file);
}

struct code_file *code_file_hold(struct code_file *file)
{
    file->users++;
    return file;
}

void code_file_release(struct code_file *file)
{
    if (file && --file->users == 0 && file->module->kind == MODULE_JIT)
        close_file(file);
}
