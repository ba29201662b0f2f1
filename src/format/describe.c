/* What a profile measured, and what its shares are shares of. */
#include "private.h"

#include <stdarg.h>

static void clear_remark(void *element)
{
    g_free(((struct remark *)element)->text);
}

void remark(GArray *remarks, enum remark_topic topic, enum note_level level, const char *format,
            ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    const struct remark said = {topic, level, text_clean(text)};
    g_array_append_val(remarks, said);
}

static int64_t mean_period(const struct profile *profile)
{
    struct tally all = {};
    for (uint32_t i = 0; i < profile->samples.count; i++)
        tally_add(&all, &profile->samples.rows[i].tally);
    return all.hits ? (int64_t)(all.weight / all.hits) : profile->runs.rows[0].period;
}

struct profile_run combine_runs(const struct profile *profile)
{
    struct profile_run all;
    memset(&all, 0xff, sizeof all); /* UNKNOWN in every field */
    if (!profile->runs.count)
        return all;
    all = profile->runs.rows[0];
    for (uint32_t i = 1; i < profile->runs.count; i++)
        profile_run_add(&all, &profile->runs.rows[i]);
    if (all.period == UNKNOWN && profile->runs.rows[0].period != UNKNOWN)
        all.period = mean_period(profile);
    return all;
}

/* What the weights are, or nullptr if the input does not say. */
static const char *quantity(const struct profile *profile)
{
    static const char *const by_mode[MODE_COUNT] = {"CPU time", "thread time", "waiting time",
                                                    "time waiting for locks", "allocated memory"};
    if (*profile->event)
        return profile->event;
    return profile->mode != MODE_CPU || measures_time(profile) ? by_mode[profile->mode] : nullptr;
}

static void describe_headline(GArray *remarks, const struct tree *tree,
                              const struct profile_run *run)
{
    const struct profile *profile = tree->profile;
    const struct tally *all = &tree->before_narrowing;
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_printf(text, "%s sample%s", spell_count(all->hits).text, all->hits == 1 ? "" : "s");
    if (run->period != UNKNOWN && quantity(profile))
        g_string_append_printf(text, " of %s %s%s, one every %s",
                               spell_weight(profile, all->weight).text,
                               *profile->event ? "" : "of ", quantity(profile),
                               spell_weight(profile, (uint64_t)run->period).text);
    else if (all->weight != all->hits)
        g_string_append(text, ", worked out from counts that are weights");
    else if (all->hits)
        g_string_append(text, ", taking each count as one (for weights, give --samples N)");
    if (profile->runs.count > 1)
        g_string_append_printf(text, ", from %s runs", spell_count(profile->runs.count).text);
    remark(remarks, REMARK_HEADLINE, NOTE_INFO, "%s.", text->str);

    if (profile->mode != MODE_ALLOC || !tree->total.weight)
        return;
    uint64_t calls = 0;
    for (uint32_t root = tree->first_root; root != NO_ID;
         root = tree->nodes.rows[root].next_sibling)
        calls += tree->calls_of_node[root];
    const struct byte_range bytes = estimate_bytes(profile, &tree->total);
    remark(remarks, REMARK_HEADLINE, NOTE_INFO,
           "In view: %s (95%% interval %s to %s) in about %s call%s.",
           spell_weight(profile, tree->total.weight).text, spell_weight(profile, bytes.lo).text,
           spell_weight(profile, bytes.hi).text, spell_count(calls).text, calls == 1 ? "" : "s");
}

static void add_condition(GPtrArray *conditions, const char *words, const char *subject)
{
    if (subject)
        g_ptr_array_add(conditions, g_strdup_printf("%s '%s'", words, subject));
}

static const char *pattern_of(const GRegex *regex)
{
    return regex ? g_regex_get_pattern(regex) : nullptr;
}

static char *spell_times(const struct view *view, const struct profile *profile)
{
    int64_t slice_ns = 0;
    for (uint32_t i = 0; i < profile->runs.count; i++)
        slice_ns = MAX(slice_ns, profile->runs.rows[i].slice_ns);
    return g_strdup_printf("from %s to %s, to the nearest %s",
                           spell_time((double)view->from_ns).text,
                           view->to_ns ? spell_time((double)view->to_ns).text : "the end",
                           spell_time((double)slice_ns).text);
}

/* The view's narrowing in words, or "". */
static char *spell_conditions(const struct tree *tree)
{
    const struct view *view = &tree->view;
    g_autoptr(GPtrArray) conditions = g_ptr_array_new_with_free_func(g_free);
    add_condition(conditions, "through", view->callers_of ?: view->callees_of);
    add_condition(conditions, "with a frame that matches", pattern_of(view->focus));
    add_condition(conditions, "with no frame that matches", pattern_of(view->ignore));
    add_condition(conditions, "in threads that match", pattern_of(view->thread));
    if (view->from_ns || view->to_ns)
        g_ptr_array_add(conditions, spell_times(view, tree->profile));
    if (view->live)
        g_ptr_array_add(conditions, g_strdup("whose memory was never freed"));
    g_ptr_array_add(conditions, nullptr);
    return g_strjoinv(", ", (char **)conditions->pdata);
}

static void describe_scope(GArray *remarks, const struct tree *tree, const struct profile_run *run)
{
    g_autofree char *conditions = spell_conditions(tree);
    const double saved = (double)tree->before_narrowing.weight;
    if (run->left_out > 0)
        remark(remarks, REMARK_SCOPE, NOTE_INFO,
               "The profile was narrowed when it was saved, to %s of what was recorded.",
               spell_share(saved / (saved + (double)run->left_out)).text);
    if (!*conditions && run->left_out > 0) {
        remark(remarks, REMARK_SCOPE, NOTE_INFO, "Shares are of that part.");
    } else if (!*conditions) {
        remark(remarks, REMARK_SCOPE, NOTE_INFO, "Shares are of all the %s%s.",
               quantity(tree->profile) ?: "samples",
               tree->unsampled.weight ? ", [unsampled] included" : "");
    } else if (!tree->total.weight && tree->view.live) {
        const uint64_t most = estimate_bytes(tree->profile, &tree->total).hi;
        remark(remarks, REMARK_SCOPE, NOTE_WARNING,
               "Nothing is in view: there are no stacks %s. Up to %s could have gone unsampled.",
               conditions, spell_weight(tree->profile, most).text);
    } else if (!tree->total.weight) {
        remark(remarks, REMARK_SCOPE, NOTE_WARNING, "Nothing is in view: there are no stacks %s.",
               conditions);
    } else {
        const struct estimate kept = estimate_share(&tree->total, &tree->before_narrowing);
        remark(remarks, REMARK_SCOPE, NOTE_INFO,
               "Shares are of the %s samples in view, which are %s of the profile: stacks %s.",
               spell_count(tree->total.hits).text, spell_share(kept.share).text, conditions);
    }
    if (tree->view.min_share > 0)
        remark(remarks, REMARK_SCOPE, NOTE_INFO, "Frames under %s are not listed.",
               spell_share(tree->view.min_share).text);
}

GArray *describe_tree(const struct tree *tree)
{
    GArray *remarks = g_array_new(false, false, sizeof(struct remark));
    g_array_set_clear_func(remarks, clear_remark);
    const struct profile_run run = combine_runs(tree->profile);
    describe_headline(remarks, tree, &run);
    const enum profile_mode mode = tree->profile->mode;
    if (mode == MODE_OFF)
        describe_hidden_waits(remarks, tree);
    if (tree->before_narrowing.weight)
        describe_scope(remarks, tree, &run);
    if (mode == MODE_OFF || mode == MODE_LOCK)
        describe_thread_time(remarks, &run);
    describe_clocks(remarks, tree, &run);
    if (mode_waits(mode))
        describe_heaviest_wait(remarks, tree);
    describe_gaps(remarks, tree, &run);
    return remarks;
}

void write_narrowing(const struct tree *tree, const char *indent, FILE *file)
{
    g_autoptr(GArray) remarks = tree_is_narrowed(tree) ? describe_tree(tree) : nullptr;
    for (guint i = 0; remarks && i < remarks->len; i++) {
        const struct remark *said = &g_array_index(remarks, struct remark, i);
        if (said->topic == REMARK_SCOPE)
            fprintf(file, "%s%s\n", indent, said->text);
    }
}
