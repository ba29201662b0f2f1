/* The results of plan, whatif, diff and dump, as text. Any thread, no shared state. A failed write
 * is left for the caller to find with ferror. */
#pragma once

#include <errbar/diff.h>
#include <errbar/format.h>
#include <errbar/whatif.h>

/* A share, and samples to measure it with. */
struct plan {
    double share;
    bool worst_case; /* the share was not given */
    uint64_t samples;
    double hertz;
};

/* The `result` of each is the struct that its name begins with. */
typedef bool answer_writer(FILE *file, const void *result, GError **error);
answer_writer plan_text_write, plan_json_write;
answer_writer snapshot_text_write, snapshot_json_write;
answer_writer whatif_text_write, whatif_json_write;
answer_writer diff_text_write, diff_json_write, diff_folded_write;
