/* What a profile of waiting found: the heaviest waits, the holders of locks, and what is hidden as
 * idle. The leaf of a wait is a system call, so each is told by its nearest callers. */
#include "private.h"

#include <errbar/columns.h>

enum { MOST_NAMES = 7, NAMES_IN_A_SENTENCE = 4, MOST_HIDDEN = 3, WIDEST_NAME = 48 };
/* A wait must be this part of the profile to stand in the verdict. */
constexpr double NOTABLE = 0.1;
#define NO_STACK "[unsampled]"

/* Samples in one state whose stacks end alike. */
struct site {
    const char *names[MOST_NAMES + 1]; /* interned; from the leaf, and then nullptr */
    const char *holder; /* if it has no stack, and the names are the waiter's; or nullptr */
    uint64_t state;
    struct tally tally;
};

static guint hash_site(const void *key)
{
    const struct site *site = key;
    uint64_t hash = site->state;
    for (const char *const *name = site->names; *name; name++)
        hash = hash_mix(hash + (uintptr_t)*name);
    return (guint)(hash >> 32);
}

static gboolean are_one_site(const void *left, const void *right)
{
    return !memcmp(left, right, offsetof(struct site, tally));
}

static bool is_in_libc(const struct profile *profile, uint32_t stack)
{
    const uint32_t module = profile->locations.rows[profile->stacks.rows[stack].location].module;
    const char *name = module == NO_ID ? "" : profile->modules.rows[module].name;
    return g_str_has_prefix(name, "libc.so") || g_str_has_prefix(name, "libpthread") ||
           g_str_has_prefix(name, "ld-musl") || g_str_has_prefix(name, "[vdso");
}

static bool is_kernel(const struct profile *profile, const struct profile_location *location)
{
    return profile->functions.rows[profile->lines.rows[location->first_line].function].kind ==
           CODE_KERNEL;
}

/* Of the C library's frames at the leaf, only the one that the program called says anything. */
static void name_site(const struct profile *profile, uint32_t stack, struct site *site)
{
    const struct profile_stack *stacks = profile->stacks.rows;
    size_t count = 0, telling = 0;
    for (; stack != NO_ID && count < MOST_NAMES; stack = stacks[stack].caller) {
        const struct profile_location *location = &profile->locations.rows[stacks[stack].location];
        const bool in_libc = is_in_libc(profile, stack);
        if (!location->line_count || is_kernel(profile, location) ||
            (in_libc && !count && stacks[stack].caller != NO_ID &&
             is_in_libc(profile, stacks[stack].caller)))
            continue;
        for (uint32_t i = in_libc ? 1 : location->line_count; i-- && count < MOST_NAMES;) {
            const uint32_t function = profile->lines.rows[location->first_line + i].function;
            const char *name = profile->functions.rows[function].name;
            if (!is_library_layer(i > 0, name))
                site->names[count++] = name;
        }
        if (g_str_equal(site->names[count - 1], HELD_BY))
            break;
        if (!telling || (!in_libc && !g_str_equal(site->names[count - 1], "_start")))
            telling = count;
    }
    while (count > telling)
        site->names[--count] = nullptr;
    site->names[0] = site->names[0] ?: NO_STACK;
}

static const char *leaf_name(const struct profile *profile, uint32_t stack)
{
    const struct profile_location *location =
        stack == NO_ID ? nullptr : &profile->locations.rows[profile->stacks.rows[stack].location];
    return location && location->line_count
               ? profile->functions.rows[profile->lines.rows[location->first_line].function].name
               : "";
}

/* Where the holder has no stack, the waiter's tells which lock it is. Returns the stack to name. */
static uint32_t pass_bare_holder(const struct profile *profile, uint32_t stack, struct site *site)
{
    const struct profile_stack *stacks = profile->stacks.rows;
    const char *name = leaf_name(profile, stack);
    if (*name != '[' || !g_str_equal(leaf_name(profile, stacks[stack].caller), HELD_BY))
        return stack;
    site->holder = name;
    return stacks[stacks[stack].caller].caller;
}

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(b->tally.weight, a->tally.weight) ?: strcmp(a->names[0], b->names[0]);
}

/* The waits that the view hides, or those in view that are not idle. The heaviest come first. */
static GPtrArray *rank_sites(const struct tree *tree, bool hidden)
{
    const struct profile *profile = tree->profile;
    GPtrArray *sites = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) known = g_hash_table_new(hash_site, are_one_site);
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.rows[i];
        const struct sample_key *key = &sample->key;
        if (hidden ? !view_hides(&tree->view, profile, key)
                   : tree->leaf_of_sample[i] == NO_ID || key->state == STATE_RUNNING ||
                         (key->state == STATE_IDLE && !tree->view.idle))
            continue;
        struct site wanted = {.state = key->state};
        name_site(profile, pass_bare_holder(profile, key->stack, &wanted), &wanted);
        struct site *site = g_hash_table_lookup(known, &wanted);
        if (!site) {
            site = g_memdup2(&wanted, sizeof wanted);
            g_hash_table_add(known, site);
            g_ptr_array_add(sites, site);
        }
        tally_add(&site->tally, &sample->tally);
    }
    g_ptr_array_sort(sites, compare_sites);
    return sites;
}

static char *spell_site(struct site site)
{
    unsigned widths[NAMES_IN_A_SENTENCE];
    size_t count = 0;
    for (; count < NAMES_IN_A_SENTENCE && site.names[count]; count++)
        widths[count] = WIDEST_NAME;
    g_auto(GStrv) names = shorten_names(site.names, widths, count);
    return g_strjoinv(" < ", names);
}

void describe_hidden_waits(GArray *remarks, const struct tree *tree)
{
    g_autoptr(GPtrArray) sites = rank_sites(tree, true);
    uint64_t weight = 0;
    for (guint i = 0; i < sites->len; i++)
        weight += ((const struct site *)sites->pdata[i])->tally.weight;
    if (weight)
        remark(remarks, REMARK_HEADLINE, NOTE_INFO, "%s more is left out as idle; --idle shows it.",
               spell_weight(tree->profile, weight).text);
    for (guint i = 0; i < MIN(sites->len, MOST_HIDDEN); i++) {
        const struct site *site = sites->pdata[i];
        g_autofree char *where = spell_site(*site);
        remark(remarks, REMARK_SCOPE, NOTE_INFO, "Idle for %s: %s.",
               spell_weight(tree->profile, site->tally.weight).text, where);
    }
}

void describe_thread_time(GArray *remarks, const struct profile_run *run)
{
    double total = 0;
    for (size_t state = 0; state < STATE_COUNT; state++)
        total += (double)MAX(run->state_ns[state], 0);
    g_autoptr(GString) list = g_string_new(nullptr);
    for (size_t state = 0; state < STATE_COUNT; state++)
        if (run->state_ns[state] > 0)
            g_string_append_printf(list, "%s%s %s", list->len ? ", " : "",
                                   thread_state_names[state],
                                   spell_share((double)run->state_ns[state] / total).text);
    if (list->len)
        remark(remarks, REMARK_CLOCKS, NOTE_INFO, "Of all %s of thread time: %s.",
               spell_time(total).text, list->str);
}

static char *spell_lock(const char *holder, const char *where)
{
    if (!holder)
        return g_strconcat("for a lock whose holder was in ", where, nullptr);
    if (g_str_equal(holder, UNKNOWN_HOLDER))
        return g_strdup_printf("in %s, for a lock with no owner that errbar can read", where);
    if (g_str_equal(holder, HOLDER_MISSED))
        return g_strdup_printf("in %s, for a lock whose holder let go before errbar could look",
                               where);
    return g_strdup_printf("in %s, for a lock whose holder was %s", where, holder);
}

static const char *next_step(const struct tree *tree, const struct site *site)
{
    if (site->state == STATE_LOCK)
        return "; -m lock looks for the holder";
    return site->state == STATE_COND && tree->profile->mode == MODE_OFF
               ? "; if that is idleness, record with --idle-in"
               : "";
}

void describe_heaviest_wait(GArray *remarks, const struct tree *tree)
{
    g_autoptr(GPtrArray) sites = rank_sites(tree, false);
    const struct site *site = sites->len ? sites->pdata[0] : nullptr;
    const double share = site ? estimate_share(&site->tally, &tree->total).share : 0;
    if (share < NOTABLE || site->tally.hits < NOISE_HITS || g_str_equal(site->names[0], NO_STACK))
        return;
    g_autofree char *where = spell_site(*site);
    g_autofree char *lock = spell_lock(site->holder, where);
    if (tree->profile->mode == MODE_LOCK)
        remark(remarks, REMARK_VERDICT, NOTE_INFO, "%s of the waiting was %s.",
               spell_share(share).text, lock);
    else
        remark(remarks, REMARK_VERDICT, NOTE_INFO, "The heaviest wait, at %s, is [%s] in %s%s.",
               spell_share(share).text, thread_state_names[site->state], where,
               next_step(tree, site));
}

bool write_heaviest_waits(const struct tree *tree, const struct format_options *options,
                          unsigned count, FILE *file)
{
    const bool of_holders = tree->profile->mode == MODE_LOCK;
    g_autoptr(GPtrArray) sites = rank_sites(tree, false);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct text_row));
    for (guint i = 0; i < MIN(sites->len, count); i++) {
        const struct site *site = sites->pdata[i];
        char *name =
            site->holder ? g_strdup_printf("%s, for waits in %s", site->holder, site->names[0])
            : of_holders
                ? g_strdup(site->names[0])
                : g_strdup_printf("[%s] %s", thread_state_names[site->state], site->names[0]);
        g_ptr_array_add(texts, name);
        g_array_append_vals(rows, &(struct text_row){&site->tally, &site->tally, .name = name}, 1);
        for (const char *const *caller = site->names + 1; *caller; caller++)
            g_array_append_vals(rows, &(struct text_row){.depth = 1, .name = *caller}, 1);
    }
    if (!rows->len)
        return false;
    const struct layout layout = {of_holders ? "holders, by the waiting that they caused"
                                             : "heaviest waits, from the leaf",
                                  .flat = true};
    const bool noise = write_rows(tree, options, &layout, rows, file);
    fputc('\n', file);
    return noise;
}
