/* The files that processes map, each opened once, with its unwind table. */
#pragma once

#include <errbar/target.h>

struct code_file {
    struct module *module;
    struct unwind_table *table;
    struct file_set *set;
    unsigned users;
    bool used_lately;
    pid_t sought_through; /* a file out of this thread's reach may be within another's */
};

struct file_set *file_set_create(module_retirer *retire, void *context);
/* Every file must have been released. */
void file_set_destroy(struct file_set *set);
/* `all_idle` closes every file that was unused since the last such call; otherwise files close
 * only when there are very many. */
void file_set_sweep(struct file_set *set, bool all_idle);

enum file_search { FILE_FOUND, FILE_NOT_ELF, FILE_WOULD_BLOCK };
/* A file that is found is only borrowed, until the next sweep. */
enum file_search file_set_find(struct file_set *set, pid_t tid, const struct mapping *mapping,
                               bool may_block, struct code_file **file);
/* Takes the module. The caller holds the result, which goes with its last release. */
struct code_file *file_set_add_jit(struct file_set *set, struct module *module);

struct code_file *code_file_hold(struct code_file *file);
void code_file_release(struct code_file *file);
