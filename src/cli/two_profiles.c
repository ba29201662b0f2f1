#include "two_profiles.h"
#include "destination.h"

static char *path_for_mode(const char *path, enum profile_mode mode)
{
    struct destination_kind kind;
    if (destination_check(path, &kind, nullptr) && kind.stream)
        return g_strdup(path);
    const size_t stem = path_stem_size(path);
    return g_strdup_printf("%.*s.%s%s", (int)stem, path, profile_mode_names[mode], path + stem);
}

/* A copy that owns only its paths. */
static struct output output_for_mode(const struct output *output, enum profile_mode mode)
{
    struct output own = *output;
    own.view.live &= mode == MODE_ALLOC;
    own.secondary = mode == MODE_ALLOC;
    own.paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < output->paths->len; i++)
        g_ptr_array_add(own.paths, path_for_mode(output->paths->pdata[i], mode));
    return own;
}

static bool check_mode(const struct output *output, enum profile_mode mode, GError **error)
{
    const struct output own = output_for_mode(output, mode);
    [[maybe_unused]] g_autoptr(GPtrArray) paths = own.paths;
    return output_check(&own, error);
}

bool two_profiles_check(const struct output *output, GError **error)
{
    bool piped = output_is_piped(output);
    for (guint i = 0; i < output->paths->len; i++) {
        struct destination_kind kind;
        piped |= destination_check(output->paths->pdata[i], &kind, nullptr) && kind.stream &&
                 !kind.terminal;
    }
    if (piped)
        return fail(error,
                    "-m cpu,alloc makes two profiles, and one stream cannot carry both.\n"
                    "Use -o prof.folded, which writes prof.cpu.folded and prof.alloc.folded.");
    return check_mode(output, MODE_CPU, error) && check_mode(output, MODE_ALLOC, error);
}

static bool write_mode(const struct output *output, const struct profile *profile, GError **error)
{
    const struct output own = output_for_mode(output, profile->mode);
    [[maybe_unused]] g_autoptr(GPtrArray) paths = own.paths;
    return output_write(&own, profile, true, error);
}

bool two_profiles_write(const struct output *output, const struct profile *cpu,
                        const struct profile *allocations, GError **error)
{
    g_autoptr(GError) first = nullptr;
    if (write_mode(output, cpu, &first))
        return write_mode(output, allocations, error);
    if (!write_mode(output, allocations, error))
        say_failure(first);
    else
        g_propagate_error(error, g_steal_pointer(&first));
    return false;
}
