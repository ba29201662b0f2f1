/* Profiles from folded text, and reports as strings. Texts last until the test ends. */
#pragma once

#include <errbar/format.h>

/* The caller frees the profile. Fails the test if the text is refused. */
struct profile *profile_from_folded(const char *text);
/* The report in a format such as "folded". `view` and `options` may be nullptr. */
char *report_of(const struct profile *profile, const char *format_name, const struct view *view,
                const struct format_options *options);
