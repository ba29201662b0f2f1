/* The lines of a folded file, and their counts. */
#include "private.h"

#include <inttypes.h>

constexpr double MAX_TOTAL = 0x1p62;

struct reader {
    const struct profile *profile;
    struct stack_parser *stacks;
    uint64_t line_number;
    uint64_t lines_with_one_number, lines_with_two;
    double total;
    bool fractional;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static const char *trim_end(const char *start, const char *end)
{
    while (end > start && is_blank(end[-1]))
        end--;
    return end;
}

static const char *last_word(const char *start, const char *end)
{
    while (end > start && !is_blank(end[-1]))
        end--;
    return end;
}

/* Fills the tally as weigh_folded_counts expects it. */
static bool parse_count(const char *start, const char *end, struct tally *count)
{
    char text[64] = "";
    const size_t size = (size_t)(end - start);
    if (size >= sizeof text || !(g_ascii_isdigit(*start) || *start == '.'))
        return false;
    memcpy(text, start, size);
    uint64_t whole = 0;
    size_t digits = 0;
    for (; digits < 18 && g_ascii_isdigit(text[digits]); digits++)
        whole = whole * 10 + (uint64_t)(text[digits] - '0');
    if (digits == size) {
        *count = (struct tally){.weight = whole, .variance = (double)whole};
        return true;
    }
    char *rest = nullptr;
    const double value = g_ascii_strtod(text, &rest);
    *count = (struct tally){.weight = (uint64_t)MIN(value, MAX_TOTAL), .variance = value};
    return rest == text + size && !strpbrk(text, "xX");
}

static bool refuse_count(const char *start, const char *word, const char *end, GError **error)
{
    const int shown = (int)MIN(end - word, 60);
    if (word == start)
        return fail(error, "expected a stack, a space and a count, but found only '%.*s'", shown,
                    word);
    if (*word == '-' && word + 1 < end && g_ascii_isdigit(word[1]))
        return fail(error, "the count '%.*s' is negative", shown, word);
    return fail(error, "expected a count at the end of the line, but found '%.*s'", shown, word);
}

static bool read_line(struct reader *reader, const char *line, const char *end, GError **error)
{
    const char *start = line;
    if (end - start >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0)
        line = start += 3;
    end = trim_end(start, end);
    while (start < end && is_blank(*start))
        start++;
    if (start == end || *start == '#')
        return true;

    struct tally count = {};
    const char *word = last_word(start, end);
    /* A count alone is an empty stack only if the space before it is there. */
    if (word == line || !parse_count(word, end, &count))
        return refuse_count(line, word, end, error);
    reader->total += count.variance;
    if (reader->total >= MAX_TOTAL)
        return fail(error, "the counts add up to more than the limit of 2^62");
    reader->fractional |= (double)count.weight != count.variance;

    end = trim_end(start, word);
    if (!reader->lines_with_one_number) {
        word = last_word(start, end);
        const bool two = word > start && parse_count(word, end, &(struct tally){});
        *(two ? &reader->lines_with_two : &reader->lines_with_one_number) += 1;
    }
    if (!stack_parser_add(reader->stacks, start, (size_t)(end - start), &count))
        return fail(error, "the stack is deeper than the limit of %d frames", FOLDED_MAX_DEPTH);
    return reader->profile->stacks.count <= TREE_MAX_NODES ||
           fail(error, "the call tree is larger than the limit of %d frames", TREE_MAX_NODES);
}

/* Reads the whole lines in the buffer, of which the first `seen` bytes hold no line's end. */
static bool read_block(struct reader *reader, struct input *input, size_t seen, GError **error)
{
    char *const first = (char *)input->buffer->data, *const end = first + input->buffer->len;
    char *line = first, *from = first + seen;
    const char *zero = memchr(from, '\0', (size_t)(end - from));
    if (!reader->line_number && !memchr(from, '\n', (size_t)(end - from)) && input->ended)
        for (char *at = first; (at = memchr(at, '\r', (size_t)(end - at)));)
            *at = '\n';
    while (line < end) {
        char *newline = memchr(from, '\n', (size_t)(end - from));
        char *stop = newline ?: end;
        const bool refused = (zero && zero < stop) || stop - line > FOLDED_MAX_LINE_MIB << 20;
        if (!newline && !input->ended && !refused)
            break;
        reader->line_number++;
        if (zero && zero < stop)
            return fail(error, "a zero byte: this is neither a pprof file nor folded stacks in "
                               "UTF-8");
        if (refused)
            return fail(error, "the line is longer than the limit of %d MiB", FOLDED_MAX_LINE_MIB);
        if (!read_line(reader, line, stop, error))
            return false;
        line = from = newline ? newline + 1 : end;
    }
    if (line > first)
        g_byte_array_remove_range(input->buffer, 0, (guint)(line - first));
    return true;
}

static bool read_lines(struct reader *reader, struct input *input, GError **error)
{
    for (size_t seen = 0;;) {
        if (!read_block(reader, input, seen, error)) {
            g_prefix_error(error, "%s:%" PRIu64 ": ", input->name, reader->line_number);
            return false;
        }
        if (input->ended)
            return true;
        seen = input->buffer->len;
        if (!input_read_more(input, error))
            return false;
    }
}

struct profile *folded_read(struct input *input, uint64_t samples, struct notes *notes,
                            GError **error)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    profile_add_run(profile);
    struct reader reader = {.profile = profile, .stacks = stack_parser_create(profile)};
    const bool done = read_lines(&reader, input, error);
    stack_parser_finish(reader.stacks);
    if (!done)
        return nullptr;
    if (reader.lines_with_two > 1 && !reader.lines_with_one_number)
        notes_add(notes, NOTE_WARNING,
                  "%s: every line ends in two numbers, as in a differential file; the first was "
                  "read as part of a name",
                  input->name);
    weigh_folded_counts(profile, reader.fractional, samples, input->name, notes);
    return g_steal_pointer(&profile);
}
