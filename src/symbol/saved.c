/* Names for a profile that was recorded where its programs had none. */
#include <errbar/symbol.h>

#include "demangle.h"
#include "naming.h"
#include "ranges.h"

static const char *outermost_name(const struct profile *profile, uint32_t location)
{
    const struct profile_location *row = &profile->locations.rows[location];
    return profile->functions.rows[profile->lines.rows[row->first_line].function].name;
}

static bool is_nameless(const struct profile *profile, uint32_t location)
{
    const struct profile_location *row = &profile->locations.rows[location];
    if (!row->line_count)
        return true;
    const char *name = outermost_name(profile, location);
    const char *module = profile->modules.rows[row->module].name;
    return g_str_has_prefix(name, module) && g_str_has_prefix(name + strlen(module), "+0x");
}

/* Named by an exported symbol, perhaps, but with no inlined calls or lines. */
static bool is_bare(const struct profile *profile, uint32_t location)
{
    const struct profile_location *row = &profile->locations.rows[location];
    return row->line_count == 1 && !profile->lines.rows[row->first_line].line;
}

static void improve(struct naming *naming, uint32_t location, const struct source_frames *frames)
{
    struct profile *profile = naming->profile;
    if (frames->rows[0].form == NAME_OFFSET)
        return;
    const struct profile_location before = profile->locations.rows[location];
    const char *old_name =
        is_nameless(profile, location) ? nullptr : outermost_name(profile, location);
    const struct profile_line old =
        old_name ? profile->lines.rows[before.first_line] : (struct profile_line){};
    name_location(naming, location, CODE_NATIVE, frames->rows, frames->count);
    /* Details are added only where they agree with the name that the recording gave. */
    if (old_name && !is_half_read(old_name) && old_name != outermost_name(profile, location))
        profile_set_lines(profile, location, &old, 1);
}

static bool symbolize_module(struct naming *naming, struct debug_search *search, uint32_t id,
                             struct ranges *locations)
{
    const struct profile_module *row = &naming->profile->modules.rows[id];
    struct module *module = find_program(search, row->build_id);
    if (!module && !(module = download_debug_file(search, row->build_id, row->path)))
        return false;
    struct file_names *names = file_names_create(search, module, nullptr);
    struct source_frames frames = {};
    ranges_sort(locations);
    for (uint32_t i = 0; i < locations->count; i++) {
        file_names_describe(names, locations->rows[i].start, &frames);
        improve(naming, locations->rows[i].value, &frames);
    }
    g_free(frames.rows);
    naming_forget(naming);
    file_names_destroy(names);
    module_unref(module);
    return true;
}

void symbolize_saved_profile(struct profile *profile, const struct symbol_options *options,
                             struct notes *notes)
{
    struct debug_search search = {.options = options, .notes = notes};
    struct naming naming = {.profile = profile, .signatures = options->signatures};
    g_autofree struct ranges *wanted = g_new0(struct ranges, profile->modules.count);
    g_autofree bool *has_nameless = g_new0(bool, profile->modules.count);
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.rows[i];
        if (location->module == NO_ID || !location->address)
            continue;
        const bool nameless = is_nameless(profile, i);
        has_nameless[location->module] |= nameless;
        if (nameless || is_bare(profile, i))
            ranges_add(&wanted[location->module], location->address, 1, i);
    }
    for (uint32_t id = 0; id < profile->modules.count; id++) {
        const struct profile_module *module = &profile->modules.rows[id];
        if (has_nameless[id] && !*module->build_id)
            notes_add(notes, NOTE_INFO,
                      "cannot look for the symbols of %s, which was recorded without a build id; "
                      "-Wl,--build-id links one in",
                      module->path);
        else if (wanted[id].count && *module->build_id &&
                 !symbolize_module(&naming, &search, id, &wanted[id]) && has_nameless[id])
            notes_add(notes, NOTE_INFO, "found no symbols for %s, whose build id is %s",
                      module->path, module->build_id);
        ranges_deinit(&wanted[id]);
    }
    debug_search_deinit(&search);
}
