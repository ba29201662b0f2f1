/* What kind of wait a glimpse shows, once its frames have names. */
#pragma once

#include <errbar/wait.h>

/* A glimpse as stacks of a profile. */
struct placed {
    uint32_t stack, user_stack; /* with and without the kernel's frames */
};

/* The names come with the next symbolizer_resolve. */
struct placed place_glimpse(struct symbolizer *symbolizer, struct profile *profile,
                            const struct glimpse *glimpse);

struct verdict {
    enum thread_state state;
    bool may_be_parked;  /* a condition or event wait */
    bool on_glibc_mutex; /* so that the owner in it means something */
};

/* It remembers what it found for each location, so it serves one profile. */
struct classifier;
struct classifier *classifier_create(const struct profile *profile, const GRegex *idle_in);
void classifier_destroy(struct classifier *classifier);
struct verdict classify_wait(struct classifier *classifier, const struct wait_site *site,
                             struct placed placed);
