#include "file_names.h"

#include "dwarf_index.h"
#include "golang.h"
#include "plt.h"
#include "starts.h"
#include "symtab.h"
#include "unpack.h"

struct file_names {
    const struct module *module;
    struct module *debug; /* or nullptr */
    struct unpacked mini_debug_info;
    struct symtab symtab;
    struct go_table go;
    struct plt *plt;
    struct dwarf_index *dwarf; /* or nullptr */
    bool starts_read;
    struct function_starts starts;
};

struct file_names *file_names_create(struct debug_search *search, const struct module *module,
                                     struct module *debug)
{
    struct file_names *names = g_new0(struct file_names, 1);
    Elf *elf = module->names_elf;
    const bool has_symtab = section_named(elf, ".symtab").handle;
    if (!debug && !(has_symtab && has_dwarf(elf)))
        debug = find_debug_file(search, module);
    names->module = module;
    names->debug = debug;
    if (!has_symtab && !debug)
        names->mini_debug_info = unpack_mini_debug_info(elf);

    Elf *debug_elf = debug ? debug->names_elf : nullptr;
    const bool debug_has_symtab = section_named(debug_elf, ".symtab").handle;
    symtab_init(&names->symtab,
                (Elf *[]){debug_has_symtab ? debug_elf : elf, names->mini_debug_info.elf});
    names->go = go_table_of(elf);
    names->plt = plt_create(elf);
    if (!search->options->no_dwarf && file_names_have_dwarf(names))
        names->dwarf = dwarf_index_create(search, module, has_dwarf(debug_elf) ? debug : module);
    return names;
}

void file_names_destroy(struct file_names *names)
{
    g_clear_pointer(&names->dwarf, dwarf_index_destroy);
    function_starts_deinit(&names->starts);
    plt_destroy(names->plt);
    symtab_deinit(&names->symtab);
    unpacked_deinit(&names->mini_debug_info);
    g_clear_pointer(&names->debug, module_unref);
    g_free(names);
}

bool file_names_have_dwarf(const struct file_names *names)
{
    return has_dwarf(names->module->names_elf) ||
           (names->debug && has_dwarf(names->debug->names_elf));
}

bool file_names_are_lost(const struct file_names *names)
{
    return !*names->module->build_id && !names->debug &&
           !section_named(names->module->names_elf, ".symtab").handle;
}

bool file_names_intact(const struct file_names *names)
{
    return module_intact(names->module) && (!names->debug || module_intact(names->debug));
}

static const char *stub_name(struct file_names *names, uint64_t address)
{
    const struct plt_target *target = plt_find(names->plt, address);
    if (!target)
        return nullptr;
    return target->resolver ? symtab_name(&names->symtab, target->resolver) : target->name;
}

static struct source_frame named_function(struct file_names *names, uint64_t address)
{
    const char *name = stub_name(names, address);
    if (name)
        return (struct source_frame){.name = name, .form = NAME_STUB};
    if ((name = go_function_name(&names->go, address)))
        return (struct source_frame){.name = name, .form = NAME_PLAIN};
    return (struct source_frame){.name = symtab_name(&names->symtab, address), .form = NAME_SYMBOL};
}

static void name_by_start(struct file_names *names, uint64_t address, struct source_frame *frame)
{
    if (!names->starts_read)
        function_starts_init(&names->starts, names->module->names_elf);
    names->starts_read = true;
    const uint64_t start = function_start(&names->starts, address);
    frame->name = symtab_label(&names->symtab, address, start);
    frame->form = frame->name ? NAME_SYMBOL : NAME_OFFSET;
    if (!frame->name)
        frame->offset = start ? start : address;
}

void file_names_describe(struct file_names *names, uint64_t address, struct source_frames *frames)
{
    frames->count = 0;
    TABLE_APPEND(*frames, named_function(names, address));
    if (names->dwarf && frames->rows[0].form != NAME_STUB)
        dwarf_index_describe(names->dwarf, address, frames);
    if (!frames->rows[0].name)
        name_by_start(names, address, &frames->rows[0]);
}
