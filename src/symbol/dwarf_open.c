#include "dwarf_open.h"

#include "lend.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

static bool open_file(struct dwarf_file *file, Elf *elf, bool with_lines, GError **error)
{
    if (!unpack_dwarf(elf, with_lines, &file->unpacked, error))
        return false;
    file->elf = file->unpacked.elf ? file->unpacked.elf : elf;
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, nullptr);
    return file->dwarf || fail(error, "%s", dwarf_errmsg(-1));
}

/* Unless it is given that file, libdw opens whatever the link names, even a FIFO. */
static bool names_a_supplement(Dwarf *dwarf)
{
    return dwelf_dwarf_gnu_debugaltlink(dwarf, &(const char *){}, &(const void *){}) > 0;
}

bool dwarf_files_open(struct dwarf_files *files, struct debug_search *search,
                      const struct module *module, const struct module *debug, GError **error)
{
    const struct section section = section_named(debug->names_elf, ".gnu_debugaltlink");
    struct cursor link = section_bytes(&section);
    const char *path = cursor_string(&link);
    files->main_module = debug;
    if (!open_file(&files->main, debug->names_elf, !search->options->no_lines, error))
        return false;
    if (!path)
        return !names_a_supplement(files->main.dwarf) ||
               fail(error, "its link to a dwz file is damaged");
    g_autoptr(GString) id = g_string_new(nullptr);
    while (cursor_left(&link))
        g_string_append_printf(id, "%02x", cursor_u8(&link));
    files->supplement_module = find_supplement(search, module, debug, path, id->str);
    if (!files->supplement_module)
        files->supplement_module = download_debug_file(search, id->str, path);
    if (!files->supplement_module)
        return fail(error, "it depends on %s, which is missing", path);
    if (!open_file(&files->supplement, files->supplement_module->names_elf, false, error))
        return false;
    dwarf_setalt(files->main.dwarf, files->supplement.dwarf);
    return !names_a_supplement(files->supplement.dwarf) ||
           fail(error, "%s depends on a further file", path);
}

void dwarf_files_close(struct dwarf_files *files)
{
    dwarf_end(files->main.dwarf);
    dwarf_end(files->supplement.dwarf);
    unpacked_deinit(&files->main.unpacked);
    unpacked_deinit(&files->supplement.unpacked);
    g_clear_pointer(&files->supplement_module, module_unref);
}

static int open_split_file(const struct module *debug, Dwarf_Die *unit)
{
    Dwarf_Attribute value;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &value));
    const char *name = dwarf_formstring(dwarf_attr(unit, DW_AT_dwo_name, &value));
    if (!name)
        name = dwarf_formstring(dwarf_attr(unit, DW_AT_GNU_dwo_name, &value));
    if (!name)
        return -1;
    g_autofree char *path = g_build_filename(*name == '/' || !folder ? "" : folder, name, nullptr);
    return module_open_in_root(debug, path, true);
}

bool dwarf_unit_contents(const struct dwarf_files *files, Dwarf_Die *unit, Dwarf_Die *contents)
{
    uint8_t type = 0;
    dwarf_cu_info(unit->cu, nullptr, &type, nullptr, nullptr, nullptr, nullptr, nullptr);
    *contents = type == DW_UT_skeleton ? (Dwarf_Die){} : *unit;
    if (type != DW_UT_skeleton)
        return true;
    const int file = open_split_file(files->main_module, unit);
    if (file < 0)
        return false;
    lend_begin(file);
    dwarf_cu_info(unit->cu, nullptr, nullptr, nullptr, contents, nullptr, nullptr, nullptr);
    lend_end();
    return contents->addr && !names_a_supplement(dwarf_cu_getdwarf(contents->cu));
}
