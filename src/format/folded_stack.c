/* The frames of a folded line: names, suffixes, bounds, markers and states. */
#include "private.h"

struct span {
    const char *start, *end;
};

/* A frame and the inlined frames after it make one location. */
struct known_location {
    struct span text;
    uint32_t location;
};

struct last_location {
    size_t end;
    uint32_t stack, depth;
};

/* The last steps of adding a line miss the cache. Taken in batches, their misses overlap. */
struct held_line {
    struct profile_sample sample;
    uint32_t leaf; /* a location still to be added to the sample's stack, or NO_ID */
};

struct stack_parser {
    struct profile *profile;
    uint32_t plain_task;
    GStringChunk *text;
    TABLE_OF(struct known_location) known;
    struct row_index index;
    /* Lines are mostly sorted, so each starts from the part that it shares with the last. */
    GString *last;
    TABLE_OF(struct last_location) last_locations;
    struct held_line held[32];
    size_t held_count;
};

struct stack_parser *stack_parser_create(struct profile *profile)
{
    struct stack_parser *parser = g_new0(struct stack_parser, 1);
    parser->profile = profile;
    parser->plain_task = profile_task(profile, &(struct profile_task){});
    parser->text = g_string_chunk_new(1 << 16);
    parser->last = g_string_new(nullptr);
    return parser;
}

static void add_held_lines(struct stack_parser *parser)
{
    for (size_t i = 0; i < parser->held_count; i++) {
        struct sample_key *key = &parser->held[i].sample.key;
        if (parser->held[i].leaf != NO_ID)
            key->stack = profile_stack(parser->profile, key->stack, parser->held[i].leaf);
        profile_expect_sample(parser->profile, key);
    }
    for (size_t i = 0; i < parser->held_count; i++)
        if (parser->held[i].sample.tally.variance > 0)
            profile_add_sample(parser->profile, &parser->held[i].sample);
    parser->held_count = 0;
}

void stack_parser_finish(struct stack_parser *parser)
{
    add_held_lines(parser);
    g_string_chunk_free(parser->text);
    g_string_free(parser->last, true);
    row_index_deinit(&parser->index);
    g_free(parser->known.rows);
    g_free(parser->last_locations.rows);
    g_free(parser);
}

static size_t size_of(struct span span)
{
    return (size_t)(span.end - span.start);
}

static struct span frame_at(const char *start, const char *end)
{
    return (struct span){start, memchr(start, ';', (size_t)(end - start)) ?: end};
}

static bool ends_in(struct span span, const char *text)
{
    return size_of(span) >= strlen(text) && !memcmp(span.end - strlen(text), text, strlen(text));
}

static bool strip_text(struct span *span, const char *text)
{
    const bool found = ends_in(*span, text);
    span->end -= found ? strlen(text) : 0;
    return found;
}

static bool strip_number(struct span *span)
{
    const char *end = span->end;
    while (size_of(*span) && (g_ascii_isdigit(span->end[-1]) || span->end[-1] == '.'))
        span->end--;
    return span->end < end;
}

static struct span without_bounds(struct span frame)
{
    struct span name = frame;
    return strip_text(&name, ")") && strip_number(&name) && strip_text(&name, "% ±") &&
                   strip_number(&name) && strip_text(&name, " (")
               ? name
               : frame;
}

static char *name_of(struct span frame)
{
    frame = without_bounds(frame);
    return g_strndup(frame.start, size_of(frame));
}

static bool is_bracketed(struct span frame, const char *word)
{
    frame = without_bounds(frame);
    return strip_text(&frame, "]") && strip_text(&frame, word) && strip_text(&frame, "[") &&
           !size_of(frame);
}

static uint32_t parse_function(struct profile *profile, struct span frame)
{
    struct profile_function function = {.module = NO_ID};
    if (strip_text(&frame, "_[k]"))
        function.kind = CODE_KERNEL;
    else if (strip_text(&frame, "_[j]"))
        function.kind = CODE_JIT;
    else
        strip_text(&frame, "_[i]");
    g_autofree char *name = name_of(frame);
    function.name = name;
    return profile_function(profile, &function);
}

static uint32_t parse_location(struct profile *profile, struct span text)
{
    struct span frame = frame_at(text.start, text.end);
    struct profile_line line = {.function = parse_function(profile, frame)};
    if (frame.end == text.end)
        return profile_named_location(profile, line.function);
    g_autoptr(GArray) lines = g_array_new(false, false, sizeof line);
    g_array_append_val(lines, line);
    while (frame.end < text.end) {
        frame = frame_at(frame.end + 1, text.end);
        line.function = parse_function(profile, frame);
        g_array_append_val(lines, line);
    }
    const uint32_t location = profile_add_location(profile, NO_ID, 0);
    profile_set_lines(profile, location, (struct profile_line *)lines->data, lines->len);
    return location;
}

static uint64_t hash_span(struct span span)
{
    uint64_t hash = size_of(span);
    struct cursor bytes = cursor_over(span.start, size_of(span));
    if (size_of(span) < sizeof hash) {
        while (cursor_left(&bytes))
            hash = hash << 8 | cursor_u8(&bytes);
        return hash_mix(hash);
    }
    while (cursor_left(&bytes) > sizeof hash)
        hash = hash_mix(hash + cursor_u64(&bytes));
    bytes.next = bytes.end - sizeof hash;
    return hash_mix(hash_mix(hash + cursor_u64(&bytes)));
}

static bool text_matches(const void *rows, uint32_t row, const void *key)
{
    const struct span a = ((const struct known_location *)rows)[row].text;
    const struct span b = *(const struct span *)key;
    return size_of(a) == size_of(b) && memcmp(a.start, b.start, size_of(a)) == 0;
}

static uint32_t find_location(struct stack_parser *parser, struct span text)
{
    const uint32_t row = row_index_intern(&parser->index, hash_span(text), &text, text_matches,
                                          parser->known.rows, parser->known.count);
    if (row == parser->known.count) {
        const char *copy =
            g_string_chunk_insert_len(parser->text, text.start, text.end - text.start);
        TABLE_APPEND(parser->known, (struct known_location){{copy, copy + size_of(text)},
                                                            parse_location(parser->profile, text)});
    }
    return parser->known.rows[row].location;
}

static size_t shared_prefix(const char *a, const char *b, size_t size)
{
    enum { STRIDE = 16 };
    size_t shared = 0;
    while (shared + STRIDE <= size && memcmp(a + shared, b + shared, STRIDE) == 0)
        shared += STRIDE;
    while (shared < size && a[shared] == b[shared])
        shared++;
    return shared;
}

/* Keeps the locations of the last line that are sure to start this one: those followed by another
 * that is wholly shared, since an inlined frame would have joined them. */
static struct last_location resume(struct stack_parser *parser, struct span text)
{
    const size_t shared =
        shared_prefix(parser->last->str, text.start, MIN(parser->last->len, size_of(text)));
    uint32_t *count = &parser->last_locations.count;
    while (*count)
        if (parser->last_locations.rows[--*count].end < shared)
            break;
    g_string_truncate(parser->last, shared);
    g_string_append_len(parser->last, text.start + shared, (gssize)(size_of(text) - shared));
    return *count ? parser->last_locations.rows[*count - 1]
                  : (struct last_location){.stack = NO_ID};
}

static bool parse_calls(struct stack_parser *parser, struct span text, struct held_line *line)
{
    struct last_location at = resume(parser, text);
    struct span next = frame_at(text.start + at.end + (at.depth > 0), text.end);
    for (bool more = size_of(text); more;) {
        struct span location = next;
        do {
            if (++at.depth > FOLDED_MAX_DEPTH)
                return false;
            location.end = next.end;
            more = next.end < text.end;
            next = frame_at(next.end + more, text.end);
        } while (more && ends_in(next, "_[i]"));
        at.end = (size_t)(location.end - text.start);
        const uint32_t id = find_location(parser, location);
        /* No later line resumes from a leaf, and the child of the newest stack needs no search. */
        if (more || at.stack + 1 == parser->profile->stacks.count)
            at.stack = profile_stack(parser->profile, at.stack, id);
        else
            profile_expect_stack(parser->profile, at.stack, line->leaf = id);
        TABLE_APPEND(parser->last_locations, at);
    }
    line->sample.key.stack = at.stack;
    return true;
}

static void take_state(struct profile *profile, struct span *text, struct sample_key *key)
{
    if (!ends_in(*text, "]") && !ends_in(*text, ")"))
        return;
    const char *separator = memrchr(text->start, ';', size_of(*text));
    if (!separator || separator[1] != '[')
        return;
    for (unsigned state = STATE_RUNNING + 1; state < STATE_COUNT; state++) {
        if (is_bracketed((struct span){separator + 1, text->end}, thread_state_names[state])) {
            key->state = (enum thread_state)state;
            profile->mode = MODE_WALL;
            text->end = separator;
            return;
        }
    }
}

/* Only a marker shows that the frames before it are a process and a thread. */
static void take_marker(struct profile *profile, struct span *text, struct sample_key *key)
{
    struct span frames[3];
    const char *start = text->start;
    for (size_t i = 0; i < G_N_ELEMENTS(frames) && start < text->end; start = frames[i++].end + 1) {
        const struct span frame = frames[i] = frame_at(start, text->end);
        if (*start != '[')
            continue;
        if (is_bracketed(frame, "truncated"))
            key->mark = MARK_TRUNCATED;
        else if (frame.end == text->end && is_bracketed(frame, "unsampled"))
            key->mark = MARK_UNSAMPLED;
        else
            continue;
        g_autofree char *process = i > 0 ? name_of(frames[0]) : nullptr;
        g_autofree char *thread = i > 1 ? name_of(frames[1]) : nullptr;
        key->task =
            profile_task(profile, &(struct profile_task){process, thread,
                                                         .tid = thread ? TID_OF_FOLDED_FRAME : 0});
        text->start = frame.end + (frame.end < text->end);
        return;
    }
}

bool stack_parser_add(struct stack_parser *parser, const char *text, size_t size,
                      const struct tally *count)
{
    struct held_line line = {{.key.task = parser->plain_task, .tally = *count}, NO_ID};
    struct span frames = {text, text + size};
    strip_text(&frames, ";");
    take_state(parser->profile, &frames, &line.sample.key);
    take_marker(parser->profile, &frames, &line.sample.key);
    if (!parse_calls(parser, frames, &line))
        return false;
    parser->held[parser->held_count++] = line;
    if (parser->held_count == G_N_ELEMENTS(parser->held))
        add_held_lines(parser);
    return true;
}
