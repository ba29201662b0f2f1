/* Names for the generated code of one process, from its jitdump file or else its perf map. */
#pragma once

#include <errbar/module.h>

struct jit_names;
/* Borrows all. `inherited`, unless nullptr, names the code that the process's own files do not. */
struct jit_names *jit_names_create(const struct module *module, struct jit_names *inherited,
                                   struct notes *notes);
void jit_names_destroy(struct jit_names *names);

/* Reads what the runtime has added, unless that was last done after `time_ns`. Returns a number
 * that changes whenever an answer of jit_names_find may, and is never 0. */
uint32_t jit_names_update(struct jit_names *names, uint64_t time_ns);
/* Which entry held the address at that time, or 0. Sets *superseded if a later one holds it too. */
uint64_t jit_names_find(const struct jit_names *names, uint64_t address, uint64_t time_ns,
                        bool *superseded);
/* That entry's name, which the caller frees, or nullptr. */
char *jit_name(const struct jit_names *names, uint64_t address, uint64_t time_ns);
/* Whether the runtime has described any code. */
bool jit_names_any(const struct jit_names *names);

/* Whether a later answer of jit_names_find for one sample is to be believed over the first. */
bool jit_entry_corrects(uint64_t later, uint64_t first);
