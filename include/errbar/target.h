/* Whose code was where, and when: the processes, their threads and their address spaces, kept
 * up to date by events in time order. A target belongs to one thread at a time. */
#pragma once

#include <errbar/event.h>
#include <errbar/module.h>
#include <errbar/unwind.h>

/* Receives the last reference to a module that no process maps any more. Frames that point to it
 * may still be on their way to another thread. */
typedef void module_retirer(void *context, struct module *module);

struct target;
struct target *target_create(module_retirer *retire, void *context);
void target_destroy(struct target *target);

/* Reads a process that is already running from /proc. */
void target_discover(struct target *target, pid_t pid);

/* Takes any event but a sample. Returns false, with nothing changed, if that needs slow work
 * such as opening a file and `may_block` is false. */
bool target_apply(struct target *target, const struct event *event, bool may_block);

/* Forgets processes that ended before the previous call. `files` also closes the files that
 * nothing has mapped since the last such call. */
void target_sweep(struct target *target, bool files);

/* Whose a sample is. Unused bytes are zero, so these compare with memcmp. */
struct task_names {
    pid_t pid, tid;
    char process[TASK_NAME_SIZE], thread[TASK_NAME_SIZE];
};

/* Valid until the target next changes. */
struct task {
    struct task_names names;
    void *space; /* for target_find_code */
    uint64_t space_version;
    bool in_exec; /* it has called exec and not yet been seen to run the new program */
    bool ended;   /* its last thread has exited */
};

/* Looks a thread up, reading /proc if it is unknown or events were lost. False as above. */
bool target_task(struct target *target, pid_t pid, pid_t tid, bool may_block, struct task *task);
/* Tells that a process ran user code at `pc`. If that is in no known mapping, as after mremap,
 * the next look-up reads the mappings again. */
void target_saw_pc(struct target *target, pid_t pid, uint64_t pc);
code_lookup target_find_code;

/* Unwinds the task's copied stack from `registers`, in place of the sample's own. */
struct unwind_result target_walk(struct target *target, struct unwinder *unwinder,
                                 const struct task *task, const struct sample *sample,
                                 const struct registers *registers, bool may_block);
