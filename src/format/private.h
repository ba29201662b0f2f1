/* What the readers and writers share. */
#pragma once

#include <errbar/format.h>
#include <errbar/index.h>

/* Bytes from a file: `buffer` holds those that have been read and not yet used. */
struct input {
    FILE *file;
    const char *name;
    GByteArray *buffer;
    bool ended;
};

/* Appends the next block, or sets `ended`. */
bool input_read_more(struct input *input, GError **error);

struct profile *folded_read(struct input *input, uint64_t samples, struct notes *notes,
                            GError **error);

/* Adds the stacks of folded lines to a profile, which has them all only once the parser is
 * finished and freed. */
struct stack_parser;
struct stack_parser *stack_parser_create(struct profile *profile);
void stack_parser_finish(struct stack_parser *parser);
/* Fails past FOLDED_MAX_DEPTH. A count of 0 only makes its functions known. */
bool stack_parser_add(struct stack_parser *parser, const char *text, size_t size,
                      const struct tally *count);

/* Makes tallies of the counts that a folded file gave, which each sample holds as its `variance`
 * (exactly, if fractional) and its `weight`. */
void weigh_folded_counts(struct profile *profile, bool fractional, uint64_t samples,
                         const char *name, struct notes *notes);

struct tally_text {
    struct tally tally;
    GString *text;
};

/* The text of each distinct tally, made once: most nodes of a large tree repeat a few. */
struct tally_texts {
    void (*spell)(GString *text, const struct estimate *estimate);
    const struct tally *whole;
    TABLE_OF(struct tally_text) known;
    struct row_index index;
};

/* The text lasts until tally_texts_deinit. */
const GString *tally_text(struct tally_texts *texts, const struct tally *tally);
void tally_texts_deinit(struct tally_texts *texts);

/* The parts of describe_tree. `run` is the profile's runs combined. */
G_GNUC_PRINTF(4, 5)
void remark(GArray *remarks, enum remark_topic topic, enum note_level level, const char *format,
            ...);
void describe_clocks(GArray *remarks, const struct tree *tree, const struct profile_run *run);
void describe_gaps(GArray *remarks, const struct tree *tree, const struct profile_run *run);

/* The 95% interval of a tally's bytes, in an allocation profile. */
struct byte_range {
    uint64_t lo, hi;
};
struct byte_range estimate_bytes(const struct profile *profile, const struct tally *tally);
void describe_hidden_waits(GArray *remarks, const struct tree *tree);
void describe_thread_time(GArray *remarks, const struct profile_run *run);
void describe_heaviest_wait(GArray *remarks, const struct tree *tree);

/* C++'s library has more inlined layers than a short stack has room for. */
static inline bool is_library_layer(bool inlined, const char *name)
{
    return inlined && (g_str_has_prefix(name, "std::") || g_str_has_prefix(name, "__gnu_cxx::") ||
                       g_str_has_prefix(name, "__gthread_"));
}

/* For a profile of waiting: its heaviest waits, or in lock mode holders, and an empty line. Returns
 * whether it marked a share as noise. */
bool write_heaviest_waits(const struct tree *tree, const struct format_options *options,
                          unsigned count, FILE *file);

/* For an allocation profile: the stacks with the most bytes, each from its leaf. Returns whether
 * it marked a share as noise. */
bool write_heaviest_stacks(const struct tree *tree, const struct format_options *options,
                           unsigned count, FILE *file);

/* The size in bytes of the longest start of the text that is no wider than `width`. */
size_t text_fitting(const char *text, unsigned width);
