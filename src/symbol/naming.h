/* Puts what the readers say into a profile, making each function's name once. */
#pragma once

#include "file_names.h"

/* Start with the first two fields set and the rest zero. */
struct naming {
    struct profile *profile;
    bool signatures;
    TABLE_OF(struct known_function) known;
    struct row_index index;
    TABLE_OF(struct profile_line) lines;
    GString *text;
};

/* Gives the location these frames. They are remembered by the addresses of their strings, so
 * naming_forget must come before those are freed. */
void name_location(struct naming *naming, uint32_t location, enum code_kind kind,
                   const struct source_frame *frames, uint32_t count);
/* Gives the location one frame with this text, which is not remembered. */
void label_location(struct naming *naming, uint32_t location, enum code_kind kind,
                    const char *text);
/* Frees all that it holds. It can be used again. */
void naming_forget(struct naming *naming);
