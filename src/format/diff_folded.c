/* "STACK BEFORE AFTER", for differential flame graphs. */
#include <errbar/answers.h>

#include <math.h>
#include <stdlib.h>

/* One side's ordinary folded output, being read back in its sorted order. */
struct lines {
    char *text, *next;
    double sum;
    /* The current line; `stack` is nullptr after the last. It ends in the space before the count.
     */
    const char *stack;
    size_t size;
    double count;
    size_t root_size; /* what to skip at each line's start */
};

static void advance(struct lines *lines)
{
    char *end = strchr(lines->next, '\n');
    lines->stack = end ? lines->next + lines->root_size : nullptr;
    if (!end)
        return;
    const char *count = (char *)memrchr(lines->next, ' ', (size_t)(end - lines->next)) + 1;
    lines->size = (size_t)(count - lines->stack);
    lines->count = g_ascii_strtod(count, nullptr);
    lines->next = end + 1;
}

static void lines_init(struct lines *lines, const struct tree *tree)
{
    size_t size = 0;
    FILE *memory = open_memstream(&lines->text, &size);
    folded_write(tree, &(struct format_options){}, memory, nullptr);
    fclose(memory);
    lines->next = lines->text;
    for (advance(lines); lines->stack; advance(lines))
        lines->sum += lines->count;
    lines->next = lines->text;
}

static bool has_one_root(const struct tree *tree)
{
    if (tree->first_root == NO_ID)
        return false;
    const struct tree_node *root = &tree->nodes.rows[tree->first_root];
    return root->next_sibling == NO_ID && root->self.weight == 0;
}

/* Negative if only the line before is due, positive if only the one after, 0 for the same stack. */
static int order(const struct lines *old, const struct lines *new)
{
    if (!old->stack || !new->stack)
        return old->stack ? -1 : 1;
    const int by_bytes = memcmp(old->stack, new->stack, MIN(old->size, new->size));
    return by_bytes ?: COMPARE(old->size, new->size);
}

bool diff_folded_write(FILE *file, const void *result, GError **)
{
    const struct diff *diff = result;
    struct lines old = {}, new = {};
    lines_init(&old, diff->trees[BEFORE]);
    lines_init(&new, diff->trees[AFTER]);
    /* Counts after are put in the period, the number of runs and the operations before. */
    const double scale = new.sum > 0 ? (1 + diff->total.delta) * old.sum / new.sum : 0;
    /* Two builds often differ in the program's name, and then no stack would match. */
    if (has_one_root(diff->trees[BEFORE]) && has_one_root(diff->trees[AFTER])) {
        old.root_size = strcspn(old.text, ";");
        new.root_size = strcspn(new.text, ";");
    }

    double owed = 0;
    for (advance(&old), advance(&new); old.stack || new.stack;) {
        const int due = order(&old, &new);
        const struct lines *line = due < 0 ? &old : &new;
        const double exact = due >= 0 ? new.count * scale : 0;
        const double after = exact > 0 ? fmax(floor(exact + owed + 0.5), 0) : 0;
        owed += exact - after;
        fwrite(new.text, 1, new.root_size, file);
        fwrite(line->stack, 1, line->size, file);
        fprintf(file, "%.0f %.0f\n", due <= 0 ? old.count : 0, after);
        if (due <= 0)
            advance(&old);
        if (due >= 0)
            advance(&new);
    }
    free(old.text);
    free(new.text);
    return true;
}
