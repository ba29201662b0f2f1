/* Turns batches into rows of a profile. It belongs to the thread that owns the profile. */
#pragma once

#include "batch.h"

struct collector;
struct collector *collector_create(const struct symbol_options *symbols,
                                   const struct record_options *options, struct notes *notes);
void collector_destroy(struct collector *collector);

/* Starts a run of `profile`, which is borrowed until the next call, at `start_ns`. */
void collector_begin(struct collector *collector, struct profile *profile,
                     const struct sampler_grant *grant, uint64_t start_ns);
/* Returns how many samples with a stack the profile gained. */
uint64_t collector_add(struct collector *collector, const struct batch *batch);
/* Names what was added. `final` is for when the run is complete. */
void collector_name(struct collector *collector, bool final);
/* In alloc mode, after the final naming: adds the blocks that were never freed. */
void collector_end_heap(struct collector *collector, struct alloc_losses losses);
