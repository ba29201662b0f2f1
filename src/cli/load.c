#include "load.h"
#include "destination.h"

#include <errbar/format.h>
#include <errbar/pprof.h>

#include <errno.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <unistd.h>

enum { OPTION_SAMPLES = 0x200 };

static error_t parse_samples(int key, char *text, struct argp_state *state)
{
    if (key != OPTION_SAMPLES)
        return ARGP_ERR_UNKNOWN;
    *(uint64_t *)state->input = parse_count(state, "--samples", text, 1, UINT64_C(1) << 53);
    return 0;
}

const struct argp samples_argp = {
    .options =
        (const struct argp_option[]){
            {"samples", OPTION_SAMPLES, "N",
             .doc = "The number of samples behind each folded file, if its counts are weights"},
            {},
        },
    .parser = parse_samples,
};

static struct profile *load_one(const char *path, uint64_t samples, struct notes *notes,
                                GError **error)
{
    if (g_str_equal(path, "-"))
        return profile_read(stdin, "stdin", samples, notes, error);
    FILE *file = fopen(path, "re");
    if (!file) {
        fail_errno(error, errno, "cannot read %s", path);
        return nullptr;
    }
    struct profile *profile = profile_read(file, path, samples, notes, error);
    fclose(file);
    return profile;
}

static bool can_merge(const struct profile *a, const struct profile *b, GError **error)
{
    const bool bare = a->samples.count && a->runs.rows[0].period == UNKNOWN && b->samples.count &&
                      b->runs.rows[0].period == UNKNOWN;
    if (!bare)
        return true;
    const struct tally *x = &a->samples.rows[0].tally, *y = &b->samples.rows[0].tally;
    return (x->hits == x->weight) == (y->hits == y->weight) ||
           fail(error, "cannot merge counts of samples with weights");
}

struct profile *load_profiles(char *const *paths, size_t count, uint64_t samples,
                              struct notes *notes, GError **error)
{
    g_autoptr(Profile) merged = load_one(paths[0], samples, notes, error);
    for (size_t i = 1; merged && i < count; i++) {
        g_autoptr(Profile) next = load_one(paths[i], samples, notes, error);
        if (!next)
            return nullptr;
        if ((!samples && !can_merge(merged, next, error)) || !profile_merge(merged, next, error)) {
            g_prefix_error(error, "%s: ", paths[i]);
            return nullptr;
        }
    }
    return g_steal_pointer(&merged);
}

/* sudo points HOME at root's, where its caller could not read the file. */
char *last_profile_path(void)
{
    uid_t uid = 0;
    gid_t gid = 0;
    const struct passwd *caller =
        !g_getenv("XDG_CACHE_HOME") && sudo_caller(&uid, &gid) ? getpwuid(uid) : nullptr;
    g_autofree char *cache = caller ? g_build_filename(caller->pw_dir, ".cache", nullptr)
                                    : g_strdup(g_get_user_cache_dir());
    return g_build_filename(cache, "errbar", "last.pb.gz", nullptr);
}

static bool write_profile(FILE *file, const void *profile, GError **error)
{
    return pprof_write(profile, file, error);
}

bool save_profile(const struct profile *profile, const char *path, GError **error)
{
    return destination_write(path, write_profile, profile, error);
}

bool keep_last_profile(const struct profile *profile, GError **error)
{
    g_autofree char *path = last_profile_path();
    uid_t uid = geteuid();
    gid_t gid = getegid();
    /* Acting as sudo's caller gives them the folders, and lets no link there lead any further. */
    sudo_caller(&uid, &gid);
    setfsgid(gid);
    setfsuid(uid);
    const bool kept = destination_make_folders(path, error) && save_profile(profile, path, error);
    setfsuid(geteuid());
    setfsgid(getegid());
    return kept;
}
