/* Folded stacks, sorted by their bytes. */
#include "private.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A node gives up to two steps, its own line and the lines below it, and they sort apart: "a 1"
 * comes before "a.b 1", which comes before "a;b 1". */
struct step {
    uint32_t node;
    bool descend;
    size_t prefix_size;
    const char *parts[5]; /* name, bounds, suffix, and what follows for sorting; ends in nullptr */
};

struct writer {
    const struct tree *tree;
    bool bounds;
    struct tally_texts bounds_texts;
    struct spellings {
        const char *inner, *leaf;
    } *names; /* by function */
    GStringChunk *text;
    TABLE_OF(struct step) steps; /* still to take, the next one last */
};

static void spell_bounds(GString *text, const struct estimate *estimate)
{
    g_string_printf(text, " (%s ±%s)", spell_share(estimate->share).text,
                    spell_error(estimate->se).text);
}

static const char *folded_name(struct writer *writer, uint32_t function, bool leaf)
{
    const char **known = leaf ? &writer->names[function].leaf : &writer->names[function].inner;
    if (!*known) {
        char *name =
            g_string_chunk_insert(writer->text, writer->tree->functions.rows[function].name);
        spell_for_folded(name, leaf);
        *known = name;
    }
    return *known;
}

static int compare_backwards(const void *left, const void *right)
{
    const char *const *a = ((const struct step *)right)->parts, *x = *a;
    const char *const *b = ((const struct step *)left)->parts, *y = *b;
    for (;; x++, y++) {
        while (!*x && a[1])
            x = *++a;
        while (!*y && b[1])
            y = *++b;
        if (*x != *y || !*x)
            return (unsigned char)*x - (unsigned char)*y;
    }
}

static void push_siblings(struct writer *writer, uint32_t first, size_t prefix_size)
{
    const struct tree *tree = writer->tree;
    const uint32_t start = writer->steps.count;
    for (uint32_t id = first; id != NO_ID; id = tree->nodes.rows[id].next_sibling) {
        const struct tree_node *node = &tree->nodes.rows[id];
        const char *suffix = frame_suffix(tree->functions.rows[node->function].kind, node->inlined);
        const char *bounds =
            writer->bounds ? tally_text(&writer->bounds_texts, &node->cumulative)->str : "";
        const char *name =
            folded_name(writer, node->function, node->self.weight && !*bounds && !*suffix);
        if (node->self.weight)
            TABLE_APPEND(writer->steps,
                         (struct step){id, false, prefix_size, {name, bounds, suffix, " 0"}});
        if (node->first_child != NO_ID)
            TABLE_APPEND(writer->steps,
                         (struct step){id, true, prefix_size, {name, bounds, suffix, ";"}});
    }
    if (writer->steps.count - start > 1)
        qsort(writer->steps.rows + start, writer->steps.count - start, sizeof(struct step),
              compare_backwards);
}

/* Where periods differ, a count is in mean periods, so that widths follow time and the counts still
 * add up to the samples. Rounding errors carry over to the next line. */
static void count_in_mean_periods(const struct tree *tree, uint64_t *counts)
{
    const double mean = (double)tree->total.weight / (double)tree->total.hits;
    double owed = 0;
    uint64_t sum = 0;
    uint32_t largest = 0;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const double exact = (double)tree->nodes.rows[i].self.weight / mean;
        counts[i] = exact > 0 ? (uint64_t)fmax(round(exact + owed), exact >= 0.5) : 0;
        owed += exact - (double)counts[i];
        sum += counts[i];
        largest = counts[i] > counts[largest] ? i : largest;
    }
    if (counts[largest] + tree->total.hits > sum)
        counts[largest] += tree->total.hits - sum;
}

enum count_unit { COUNT_HITS, COUNT_WEIGHT, COUNT_MEAN_PERIODS };

static enum count_unit choose_unit(const struct tree *tree)
{
    const struct profile *profile = tree->profile;
    if (profile->mode == MODE_ALLOC || !tree->total.hits)
        return COUNT_WEIGHT;
    const uint64_t period = tree->total.weight / tree->total.hits;
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct tally *tally = &profile->samples.rows[i].tally;
        if (tree->leaf_of_sample[i] != NO_ID && tally->weight != tally->hits * period)
            return profile->runs.rows[0].period == UNKNOWN ? COUNT_WEIGHT : COUNT_MEAN_PERIODS;
    }
    return COUNT_HITS;
}

bool folded_write(const struct tree *tree, const struct format_options *options, FILE *file,
                  GError **)
{
    const enum count_unit unit = choose_unit(tree);
    g_autofree uint64_t *counts = nullptr;
    if (unit == COUNT_MEAN_PERIODS)
        count_in_mean_periods(tree, counts = g_new(uint64_t, tree->nodes.count));

    struct writer writer = {.tree = tree,
                            .bounds = options->bounds,
                            .bounds_texts = {.spell = spell_bounds, .whole = &tree->total},
                            .names = g_new0(struct spellings, tree->functions.count),
                            .text = g_string_chunk_new(1 << 16)};
    g_autoptr(GString) line = g_string_new(nullptr);
    push_siblings(&writer, tree->first_root, 0);
    while (writer.steps.count && !ferror_unlocked(file)) {
        const struct step step = writer.steps.rows[--writer.steps.count];
        const struct tree_node *node = &tree->nodes.rows[step.node];
        line->len = step.prefix_size;
        for (const char *const *part = step.parts; part[1]; part++)
            if (**part)
                g_string_append(line, *part);
        if (step.descend) {
            g_string_append_c(line, ';');
            push_siblings(&writer, node->first_child, line->len);
            continue;
        }
        const uint64_t count = counts               ? counts[step.node]
                               : unit == COUNT_HITS ? node->self.hits
                                                    : node->self.weight;
        if (count) {
            fwrite_unlocked(line->str, 1, line->len, file);
            fprintf(file, " %" PRIu64 "\n", count);
        }
    }
    tally_texts_deinit(&writer.bounds_texts);
    g_string_chunk_free(writer.text);
    g_free(writer.names);
    g_free(writer.steps.rows);
    return true;
}
