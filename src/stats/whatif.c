#include <errbar/whatif.h>

#include <math.h>
#include <stdlib.h>

/* Samples that would all take the same fraction of their present time. */
struct group {
    double left;
    struct tally tally;
};

/* A function may be known and yet have no sample. */
static bool profile_knows(const struct profile *profile, const char *name)
{
    for (uint32_t id = 0; id < profile->functions.count; id++)
        if (g_str_equal(profile->functions.rows[id].name, name))
            return true;
    return false;
}

/* Returns, by node, whether it lies at or below the name. A process or thread is meant only if no
 * function has its name. */
static bool *nodes_under(const struct tree *tree, const char *name, GError **error)
{
    const bool is_function = profile_knows(tree->profile, name);
    g_autofree bool *named = g_new(bool, tree->functions.count);
    bool found = is_function;
    for (uint32_t id = 0; id < tree->functions.count; id++) {
        const struct tree_function *row = &tree->functions.rows[id];
        named[id] = g_str_equal(row->bare_name, name) && !(is_function && frame_is_task(row));
        found |= named[id];
    }
    if (!found && !tree_require_function(tree, name, error))
        return nullptr;
    bool *under = g_new(bool, tree->nodes.count);
    for (uint32_t id = 0; id < tree->nodes.count; id++) {
        const struct tree_node *node = &tree->nodes.rows[id];
        under[id] = named[node->function] || (node->parent != NO_ID && under[node->parent]);
    }
    return under;
}

/* Sets each node's owner to its target with the largest factor, or to `count` for none. */
static bool assign_owners(const struct tree *tree, struct whatif_target *targets, size_t count,
                          size_t *owners, GError **error)
{
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        owners[id] = count;
    for (size_t i = 0; i < count; i++) {
        g_autofree bool *under = nodes_under(tree, targets[i].name, error);
        if (!under)
            return false;
        struct tally cumulative = {};
        for (uint32_t id = 0; id < tree->nodes.count; id++) {
            if (!under[id])
                continue;
            tally_add(&cumulative, &tree->nodes.rows[id].self);
            if (owners[id] == count || targets[i].factor > targets[owners[id]].factor)
                owners[id] = i;
        }
        targets[i].cumulative = estimate_share(&cumulative, &tree->total);
    }
    return true;
}

static int by_time_left(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return COMPARE(a->left, b->left);
}

/* The time left is a sum of steps, each the share of the groups that keep at least so much. Adding
 * the ends of those shares' intervals is exact for one target, and a little wide for several. */
static struct speedup amdahl(struct group *groups, size_t count, const struct tally *total,
                             double unsampled)
{
    qsort(groups, count, sizeof *groups, by_time_left);
    const double fastest = groups[0].left, slowest = groups[count - 1].left;
    double left = fastest, least = fastest, most = fastest;
    struct tally slower = {};
    for (size_t i = count - 1; i > 0; i--) {
        tally_add(&slower, &groups[i].tally);
        const struct estimate share = estimate_share(&slower, total);
        const double step = groups[i].left - groups[i - 1].left;
        left += step * share.share;
        least += step * share.lo;
        most += step * share.hi;
    }
    least = fmax(least - unsampled * (1 - fastest), fastest);
    most = fmin(most + unsampled * (slowest - 1), slowest);
    return (struct speedup){1 / left, 1 / most, 1 / least};
}

static double busy_cores(const struct profile *profile)
{
    double cpu = 0, elapsed = 0;
    if (profile->mode != MODE_CPU || *profile->event)
        return 0;
    for (uint32_t id = 0; id < profile->runs.count; id++) {
        const struct profile_run *run = &profile->runs.rows[id];
        if (!run_has_clocks(run))
            return 0;
        cpu += (double)run->user_ns + (double)run->system_ns;
        elapsed += (double)run->wall_ns;
    }
    return cpu / elapsed;
}

static double elapsed_speedup(double speedup, double cores)
{
    const double on_cpu = fmin(cores, 1);
    return 1 / (1 - on_cpu + on_cpu / speedup);
}

bool whatif_compute(struct whatif *result, const struct tree *tree, struct whatif_target *targets,
                    size_t count, GError **error)
{
    const struct tally *total = &tree->total;
    if (total->weight == 0)
        return fail(error, "the profile has no samples");
    g_autofree size_t *owners = g_new(size_t, tree->nodes.count);
    if (!assign_owners(tree, targets, count, owners, error))
        return false;

    *result = (struct whatif){.tree = tree, .targets = targets, .target_count = count};
    g_autofree struct group *groups = g_new0(struct group, count + 1);
    for (uint32_t id = 0; id < tree->profile->samples.count; id++) {
        const struct profile_sample *sample = &tree->profile->samples.rows[id];
        if (tree->leaf_of_sample[id] == NO_ID)
            continue;
        const size_t owner = owners[tree->leaf_of_sample[id]];
        tally_add(&groups[owner].tally, &sample->tally);
        if (owner == count && sample->key.mark == MARK_UNSAMPLED)
            result->unsampled += (double)sample->tally.weight / (double)total->weight;
    }
    groups[count].left = 1;
    struct group at_best[] = {{}, groups[count]};
    for (size_t i = 0; i < count; i++) {
        groups[i].left = 1 / targets[i].factor;
        targets[i].credited = estimate_share(&groups[i].tally, total);
        tally_add(&at_best[0].tally, &groups[i].tally);
    }
    result->covered = estimate_share(&at_best[0].tally, total);
    result->speedup = amdahl(groups, count + 1, total, result->unsampled);
    result->ceiling = amdahl(at_best, G_N_ELEMENTS(at_best), total, result->unsampled);

    const double cores = result->busy_cores =
        tree_is_narrowed(tree) ? 0 : busy_cores(tree->profile);
    if (cores > 0)
        result->elapsed = (struct speedup){elapsed_speedup(result->speedup.value, cores),
                                           elapsed_speedup(result->speedup.lo, cores),
                                           elapsed_speedup(result->speedup.hi, cores)};
    return true;
}
