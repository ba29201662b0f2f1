/* What every folder uses: errors, notes for the user, clean text, time and a bounded cursor. */
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

/* Errors. A function that can fail returns false or nullptr and sets its last argument. The message
 * names the cause and, where there is one, the fix. The code is an errno value, or 0. */
#define ERRBAR_ERROR (g_quark_from_static_string("errbar"))

/* Both return false, so that a caller can write `return fail(...)`. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends ": " and the text of `code`. */
bool fail_errno(GError **error, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Notes: things that the user should hear and that stop nothing. Any thread may add one; a text
 * is kept once however often it is added, unless thousands of others came between. A nullptr
 * `notes` discards them. */
enum note_level { NOTE_INFO, NOTE_WARNING };
struct notes;
typedef void note_reader(enum note_level level, const char *text);

struct notes *notes_create(void);
void notes_destroy(struct notes *notes);
G_GNUC_PRINTF(3, 4)
void notes_add(struct notes *notes, enum note_level level, const char *format, ...);
/* Hands over, in order, the notes that no earlier call handed over. */
void notes_flush(struct notes *notes, note_reader *reader);

/* A copy, which the caller frees, that is valid UTF-8 and has '?' for each control character. */
char *text_clean(const char *text);
/* Whether text_clean would change nothing. */
bool text_is_clean(const char *text);

constexpr uint64_t NS_PER_US = 1000;
constexpr uint64_t NS_PER_MS = 1'000'000;
constexpr uint64_t NS_PER_S = 1'000'000'000;

/* A run's period is drawn from within this of the nominal one, as a natural logarithm. */
constexpr double PERIOD_SPREAD = 0.09;

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

uint64_t clock_ns(clockid_t clock);
/* CLOCK_MONOTONIC, the clock of every event. */
uint64_t now_ns(void);

static inline double ns_to_seconds(uint64_t ns)
{
    return (double)ns / (double)NS_PER_S;
}

/* -1, 0 or 1, for sorting. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Spreads a key's bits over all 64, for hash tables that take the high ones. */
static inline uint64_t hash_mix(uint64_t key)
{
    return (key ^ (key >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Reads host-order values from borrowed bytes. A read past the end sets `overrun`, and it and all
 * later reads give 0 or nullptr, so a parser checks once, when it has read everything. */
struct cursor {
    const uint8_t *next, *end;
    bool overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.next = bytes, .end = (const uint8_t *)bytes + size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->next);
}

static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor) || cursor->overrun) {
        cursor->next = cursor->end;
        cursor->overrun = true;
        return nullptr;
    }
    cursor->next += size;
    return cursor->next - size;
}

#define CURSOR_READER(name, type)                                                                  \
    static inline type name(struct cursor *cursor)                                                 \
    {                                                                                              \
        type value = 0;                                                                            \
        const void *bytes = cursor_take(cursor, sizeof value);                                     \
        if (bytes)                                                                                 \
            memcpy(&value, bytes, sizeof value);                                                   \
        return value;                                                                              \
    }
CURSOR_READER(cursor_u8, uint8_t)
CURSOR_READER(cursor_u16, uint16_t)
CURSOR_READER(cursor_u32, uint32_t)
CURSOR_READER(cursor_u64, uint64_t)

uint64_t cursor_uleb(struct cursor *cursor);
int64_t cursor_sleb(struct cursor *cursor);

/* The text up to the next NUL, which must lie inside the bytes. */
static inline const char *cursor_string(struct cursor *cursor)
{
    return cursor_take(cursor, strnlen((const char *)cursor->next, cursor_left(cursor)) + 1);
}

/* Closes a descriptor at the end of its scope: `scoped_fd int fd = open(...)`. */
#define scoped_fd __attribute__((cleanup(fd_clear)))
void fd_clear(int *fd);
