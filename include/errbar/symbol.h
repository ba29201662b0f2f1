/* From addresses to names: turns frames into a profile's locations, and names each one once.
 * A symbolizer belongs to one thread. It keeps a reference to each module that it has seen. */
#pragma once

#include <errbar/module.h>
#include <errbar/profile.h>
#include <errbar/unwind.h>

/* All zeros is the default. What it points to must outlive the symbolizer. */
struct symbol_options {
    bool no_dwarf;   /* symbol tables alone: no inlined frames and no lines */
    bool no_lines;   /* nothing will show source lines, so skip the line tables */
    bool signatures; /* keep C++ parameter lists, so that overloads stay apart */
    bool debuginfod;
    const char *const *folders; /* searched for debug files first; ends in nullptr */
    /* Told of each download: what is being fetched, and the bytes so far. */
    void (*progress)(const char *what, uint64_t bytes, uint64_t total);
};

/* For any end but UNWIND_ROOT and UNWIND_WOULD_BLOCK. */
static inline enum truncation truncation_of(enum unwind_end end)
{
    static const enum truncation causes[] = {[UNWIND_DEEP] = TRUNCATED_DEEP,
                                             [UNWIND_UNREADABLE] = TRUNCATED_UNREADABLE,
                                             [UNWIND_NO_RULE] = TRUNCATED_NO_RULE,
                                             [UNWIND_NO_CODE] = TRUNCATED_NO_CODE};
    return causes[end];
}

struct symbolizer;
struct symbolizer *symbolizer_create(const struct symbol_options *options, struct notes *notes);
void symbolizer_destroy(struct symbolizer *symbolizer);

/* Starts on a profile, which is borrowed until the next call. Locations of the previous profile
 * are forgotten; loaded tables stay, except those of modules that it did not use. */
void symbolizer_begin(struct symbolizer *symbolizer, struct profile *profile);

/* The location of a frame that was sampled at `time_ns` (CLOCK_MONOTONIC). It may have no lines
 * until the next symbolizer_resolve. Except in JIT code, a frame always has the same location. */
uint32_t symbolizer_locate(struct symbolizer *symbolizer, const struct frame *frame,
                           uint64_t time_ns);

/* Gives every location its lines. Called several times a second while recording, so that little is
 * left at the end. Nothing is named from a file that has changed since it was opened. `final` also
 * retries JIT code, whose names may come late, and does any downloads. */
void symbolizer_resolve(struct symbolizer *symbolizer, bool final);

/* Says that no more frames will come from a module, and that no other thread uses it. Where very
 * many files are open, it is then closed. */
void symbolizer_retire(struct symbolizer *symbolizer, struct module *module);

/* Names the nameless locations of a saved profile, from files with the same build id. */
void symbolize_saved_profile(struct profile *profile, const struct symbol_options *options,
                             struct notes *notes);

/* Says where the names of kernel frames would come from, or returns nullptr if they are hidden. */
const char *kernel_names_source(void);
