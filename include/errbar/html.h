/* The flame graph: one HTML file that needs no network. Any thread, no shared state.
 * A failed write is left for the caller to find with ferror. */
#pragma once

#include <errbar/answers.h>

format_writer html_write;
/* Colours the functions that changed significantly, and no others. The trees are not inverted. */
answer_writer diff_html_write;
