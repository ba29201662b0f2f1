/* Unwound samples on their way from the thread that unwinds to the one that fills the profile. */
#pragma once

#include "ledger.h"

#include <errbar/target.h>

#include <stdatomic.h>

struct walked_sample {
    struct task_names task;
    uint64_t time_ns;
    struct block block;
    uint32_t depth; /* its frames, leaf first, are the next ones in the batch */
    enum unwind_end end;
    bool is_probe, is_probed;
};

/* What is known of a window only when it ends. */
struct window {
    struct profile_run run; /* the clocks, limits and losses */
    struct settlement settlement;
    uint64_t end_ns;
    bool ends_recording;
};

struct batch {
    TABLE_OF(struct walked_sample) samples;
    TABLE_OF(struct frame) frames;
    TABLE_OF(struct wait_sample) waits; /* the waiting modes have these and no `samples` */
    TABLE_OF(uint64_t) freed;           /* serials of blocks sampled in this batch or before it */
    /* Modules to let go of once this batch is read; no later one points to them. */
    TABLE_OF(struct module *) retired;
    uint64_t lost; /* in this window so far */
    size_t bytes;  /* that it held when it was sent, at most */
    bool ends_window;
    struct window window;
};

/* Batches in order. One thread at a time writes, and one reads. */
struct conveyor;
struct conveyor *conveyor_create(void);
void conveyor_destroy(struct conveyor *conveyor);

/* The batch being filled, which is the writer's alone. */
struct batch *conveyor_filling(struct conveyor *conveyor);
/* Passes that batch on to the reader, with the end of a window unless `window` is nullptr. */
void conveyor_send(struct conveyor *conveyor, const struct window *window);
/* Set while the batches that wait hold more memory than they should. Any thread. */
const atomic_bool *conveyor_full(const struct conveyor *conveyor);

/* Readable while batches wait. */
int conveyor_fd(const struct conveyor *conveyor);
/* The oldest batch that was sent, or nullptr. Give it back with conveyor_recycle. */
struct batch *conveyor_receive(struct conveyor *conveyor);
void conveyor_recycle(struct conveyor *conveyor, struct batch *batch);
