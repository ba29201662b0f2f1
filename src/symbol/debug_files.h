/* Finds the files that hold a module's debug information. */
#pragma once

#include <errbar/symbol.h>

/* What all the modules of one symbolizer share. Start with the first two fields set. */
struct debug_search {
    const struct symbol_options *options;
    struct notes *notes;
    GHashTable *folder_files; /* build id to a GPtrArray of paths; made on first use */
    struct downloader *downloader;
};

void debug_search_deinit(struct debug_search *search);

/* These return a module that the caller releases, or nullptr. */

/* The separate debug file of a module, on this machine. */
struct module *find_debug_file(struct debug_search *search, const struct module *module);
/* The supplementary file that dwz made `debug` depend on. */
struct module *find_supplement(struct debug_search *search, const struct module *module,
                               const struct module *debug, const char *path, const char *build_id);
/* A program by its build id alone: the file with its code if there is one, else its debug file. */
struct module *find_program(struct debug_search *search, const char *build_id);
/* A debug file from a debuginfod server, if the options allow that. `what` names it for the user.
 */
struct module *download_debug_file(struct debug_search *search, const char *build_id,
                                   const char *what);
void downloader_destroy(struct downloader *downloader);

bool has_dwarf(Elf *elf);
/* An id may come from a saved profile, so it is checked before it becomes a path or a URL. */
bool is_build_id(const char *text);
