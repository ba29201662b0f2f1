#include "every.h"
#include "every_series.h"

#include <inttypes.h>

constexpr uint64_t PUSH_PATIENCE_NS = 5 * NS_PER_S;
enum { MOST_WINDOWS_BEHIND = 200 };

struct every {
    const struct every_options *options;
    struct session session;
    struct output output;  /* as the options have it, but with this window's paths */
    struct series *series; /* one for each path */
    struct pusher *pusher; /* or nullptr */
    struct push_status told;
    uint64_t windows, unwritten;
};

G_GNUC_PRINTF(3, 4)
static void tell(const struct every *every, enum note_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    (every->output.quiet ? say_warning : say_note)(level, text);
}

static void name_files(struct every *every, time_t start)
{
    g_ptr_array_set_size(every->output.paths, 0);
    for (guint i = 0; i < every->options->output->paths->len; i++)
        g_ptr_array_add(every->output.paths, series_next_path(&every->series[i], start));
}

static void write_files(struct every *every, const struct tree *tree)
{
    bool whole = true;
    name_files(every, tree->profile->runs.rows[0].started_ns / (int64_t)NS_PER_S);
    for (guint i = 0; i < every->output.paths->len; i++) {
        g_autoptr(GError) error = nullptr;
        const char *path = every->output.paths->pdata[i];
        const bool written = output_write_one(&every->output, i, tree, &error);
        if (written)
            tell(every, NOTE_INFO, "wrote %s: %s sample%s", path,
                 spell_count(tree->total.hits).text, tree->total.hits == 1 ? "" : "s");
        if (!written || !series_add(&every->series[i], path, &error))
            tell(every, NOTE_WARNING, "%s", error->message);
        whole &= written;
    }
    every->unwritten += !whole;
}

static void deliver(struct every *every, const struct profile *profile)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Tree) tree = tree_create(profile, &every->output.view, &error);
    if (!tree) {
        tell(every, NOTE_WARNING, "a window is left out: %s", error->message);
        every->unwritten++;
    } else {
        /* Later windows would mostly repeat them, and each file holds its own. */
        if (!every->windows)
            output_warn(tree);
        else if (profile->runs.rows[0].lost > 0)
            tell(every, NOTE_WARNING, "this window lost %s records, since errbar fell behind",
                 spell_count((uint64_t)profile->runs.rows[0].lost).text);
        if (every->pusher)
            pusher_add(every->pusher, tree);
        write_files(every, tree);
    }
    every->windows++;
}

static void tell_of_pushes(struct every *every)
{
    const struct push_status now = pusher_status(every->pusher), *told = &every->told;
    const bool worse = now.failures != told->failures || now.dropped != told->dropped;
    if (worse || (*told->problem && !*now.problem) || (now.sent && !told->sent))
        tell(every, worse ? NOTE_WARNING : NOTE_INFO,
             "%s%s; windows sent: %" PRIu64 ", waiting: %" PRIu64 ", dropped: %" PRIu64,
             *now.problem ? "cannot push: " : "pushing", now.problem, now.sent, now.waiting,
             now.dropped);
    every->told = now;
}

/* Where windows come faster than they can be delivered, they would queue without end. */
static bool is_far_behind(const struct every *every)
{
    return recorder_progress(every->session.recorder).elapsed_ns / MOST_WINDOWS_BEHIND >
           every->options->session->record.window_ns;
}

static void record_windows(struct every *every)
{
    struct session *session = &every->session;
    g_autoptr(Profile) profile = nullptr;
    for (enum recorder_state state = RECORDER_WINDOW_ENDED; state != RECORDER_ENDED;) {
        if (state == RECORDER_WINDOW_ENDED) {
            struct profile *delivered = profile;
            profile = profile_create(every->options->session->mode);
            recorder_fill(session->recorder, profile);
            profile_destroy(delivered);
        }
        state = session_step(session, -1);
        if (state == RECORDER_WINDOW_ENDED && is_far_behind(every)) {
            notes_add(session->notes, NOTE_WARNING,
                      "windows are being joined, since they cannot be written as fast as they end");
            state = RECORDER_RUNNING;
        }
        notes_flush(session->notes, every->output.quiet ? say_warning : say_note);
        if (state != RECORDER_RUNNING)
            deliver(every, profile);
        if (every->pusher)
            tell_of_pushes(every);
    }
}

/* Returns whether every window reached all of its destinations. */
static bool conclude(struct every *every)
{
    if (every->pusher) {
        pusher_finish(every->pusher, PUSH_PATIENCE_NS);
        tell_of_pushes(every);
        tell(every, every->told.dropped ? NOTE_WARNING : NOTE_INFO,
             "pushed %" PRIu64 " of %" PRIu64 " windows", every->told.sent,
             every->told.sent + every->told.dropped);
    }
    if (every->unwritten)
        tell(every, NOTE_WARNING, "%" PRIu64 " of %" PRIu64 " windows could not be written",
             every->unwritten, every->windows);
    return !every->unwritten && !every->told.dropped;
}

static bool prepare(struct every *every, GError **error)
{
    const struct every_options *options = every->options;
    const GPtrArray *patterns = options->output->paths;
    for (guint i = 0; i < patterns->len; i++)
        if (!series_init(&every->series[i], patterns->pdata[i], options->keep, error))
            return false;
    if (patterns->len && !output_check(options->output, error))
        return false;
    return !options->push.url ||
           (every->pusher = pusher_create(&options->push, every->session.notes, error));
}

static int run(struct every *every)
{
    g_autoptr(GError) error = nullptr;
    if (!prepare(every, &error))
        return say_failure(error);
    const int refused = session_start(&every->session, false);
    if (refused)
        return refused;
    record_windows(every);
    const bool whole = conclude(every);
    const int ended = session_finish(&every->session);
    return whole ? ended : EXIT_OWN_FAILURE;
}

int every_record(const struct every_options *options)
{
    const guint count = options->output->paths->len;
    g_autofree struct series *series = g_new0(struct series, count);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    struct every every = {.options = options, .output = *options->output, .series = series};
    every.output.paths = paths;
    every.output.symbols.no_lines &= !options->push.url;
    session_init(&every.session, options->session, &every.output.symbols);
    const int status = run(&every);
    g_clear_pointer(&every.pusher, pusher_destroy);
    session_deinit(&every.session);
    for (guint i = 0; i < count; i++)
        series_deinit(&series[i]);
    return status;
}
