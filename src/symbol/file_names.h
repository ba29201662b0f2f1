/* All that can name the code of one ELF file, asked in order of trust. */
#pragma once

#include "debug_files.h"
#include "source.h"

struct file_names;
/* Borrows both. `debug` is the module's debug file, which this takes over, or nullptr to look for
 * it.
 */
struct file_names *file_names_create(struct debug_search *search, const struct module *module,
                                     struct module *debug);
void file_names_destroy(struct file_names *names);

bool file_names_have_dwarf(const struct file_names *names);
/* Stripped, with no debug file, and with no build id to find one by. */
bool file_names_are_lost(const struct file_names *names);
/* Whether the files are still what they were when they were opened. */
bool file_names_intact(const struct file_names *names);
/* Replaces `frames` with at least one. Fastest when addresses come in order. */
void file_names_describe(struct file_names *names, uint64_t address, struct source_frames *frames);
