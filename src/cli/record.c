/* errbar record: launch or attach, and write a profile. */
#include "every.h"
#include "output.h"
#include "progress.h"
#include "session.h"
#include "two_profiles.h"

#include <errbar/stats.h>

#include <math.h>

struct request {
    struct session_options session;
    struct output output;
    struct every_options every;
    uint64_t repeats;
    double until_se; /* or 0 */
};

enum { KEY_UNTIL_SE = 0x400, KEY_REPEAT };

static const struct argp_option option_table[] = {
    {"until-se", KEY_UNTIL_SE, "SHARE", 0,
     "Stop once every share's standard error is at most this, such as 0.5%", 2},
    {"repeat", KEY_REPEAT, "N", 0, "Run the command N times, and keep the runs apart", 2},
    {},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct request *request = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->session;
        state->child_inputs[1] = &request->output;
        state->child_inputs[2] = &request->every;
        break;
    case KEY_UNTIL_SE:
        request->until_se = parse_share(state, "--until-se", text);
        if (request->until_se <= 0)
            usage_error(state, "--until-se must be above 0");
        break;
    case KEY_REPEAT:
        request->repeats = parse_count(state, "--repeat", text, 1, 100000);
        break;
    case ARGP_KEY_END:
        if (request->repeats > 1 && !request->session.command)
            usage_error(state, "--repeat is only for a launched command");
        if (request->session.record.window_ns && (request->repeats > 1 || request->until_se > 0))
            usage_error(state, "--every cannot be used with --repeat or --until-se");
        if (request->session.record.window_ns && request->session.alloc_interval)
            usage_error(state, "--every is for the modes that can attach, and not for -m alloc");
        if (request->output.view.live && !request->session.alloc_interval)
            usage_error(state, "--live is only for -m alloc");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp record_argp = {
    .options = option_table,
    .parser = parse_option,
    .args_doc = "-- COMMAND [ARG...]\n-p PID[,PID...]",
    .doc = "Launch or attach, and write a profile with an error bound on every share.",
    .children =
        (const struct argp_child[]){
            {&session_argp, .group = 1}, {&output_argp, .group = 2}, {&every_argp, .group = 3}, {}},
};

static void show_progress(const struct recorder_progress *progress)
{
    /* A short run is over before anyone could read the line. */
    if (progress->elapsed_ns < NS_PER_S / 2)
        return;
    g_autofree char *lost = g_strdup_printf(", %" G_GUINT64_FORMAT " lost", progress->lost);
    progress_show("errbar: %.1f s, %" G_GUINT64_FORMAT
                  " samples%s, SE at most %.2g%%; Ctrl-C stops",
                  ns_to_seconds(progress->elapsed_ns), progress->observed,
                  progress->lost ? lost : "", 50 / sqrt((double)MAX(progress->observed, 1)));
}

static void show_download(const char *what, uint64_t bytes, uint64_t total)
{
    progress_show("errbar: fetching debug information for %s: %.1f of %.1f MB", what,
                  (double)bytes / 1e6, (double)total / 1e6);
}

/* The number of independent samples that would tell as much as the last run's observed ones. */
static uint64_t worth_of(uint64_t observed, const struct profile *profile)
{
    const uint32_t run = profile->runs.count - 1;
    if (profile->runs.rows[run].in_step <= 0)
        return observed;
    struct tally all = {};
    for (uint32_t i = 0; i < profile->samples.count; i++)
        if (profile->samples.rows[i].key.run == run)
            tally_add(&all, &profile->samples.rows[i].tally);
    const double even = (double)all.weight * (double)all.weight / (double)all.hits;
    return (uint64_t)((double)observed /
                      (all.variance / even + (double)all.excess / (double)all.hits));
}

static void warn_if_imprecise(uint64_t observed, double se)
{
    if (se == 0 || precision_reached(observed, se))
        return;
    g_autofree char *text = g_strdup_printf(
        "the recording ended with %s of the %s samples that --until-se %g%% needs",
        spell_count(observed).text, spell_count(samples_for_precision(se)).text, 100 * se);
    say_note(NOTE_WARNING, text);
}

static void warn_of_interruption(uint64_t run, uint64_t repeats)
{
    g_autofree char *text = g_strdup_printf(
        "a signal came in run %s of %s, so the profile's last run may be a partial one",
        spell_count(run).text, spell_count(repeats).text);
    say_note(NOTE_WARNING, text);
}

static void record_run(const struct request *request, struct session *session,
                       struct profile *profile)
{
    recorder_fill(session->recorder, profile);
    for (enum recorder_state state = RECORDER_RUNNING; state != RECORDER_ENDED;) {
        state = session_step(session, -1);
        notes_flush(session->notes, request->output.quiet ? say_warning : say_note);
        const struct recorder_progress progress = recorder_progress(session->recorder);
        if (request->until_se > 0 && precision_reached(progress.observed, request->until_se))
            recorder_stop(session->recorder);
        if (!request->output.quiet && state == RECORDER_RUNNING)
            show_progress(&progress);
    }
    progress_clear();
    warn_if_imprecise(worth_of(recorder_progress(session->recorder).observed, profile),
                      request->until_se);
}

/* `allocations` is the second profile of -m cpu,alloc, or nullptr. */
static bool write_profiles(const struct request *request, const struct session *session,
                           const struct profile *profile, const struct profile *allocations,
                           GError **error)
{
    if (allocations && !two_profiles_write(&request->output, profile, allocations, error))
        return false;
    if (session->allocations && !(allocations ?: profile)->samples.count &&
        !alloc_channel_was_used(session->allocations, error))
        return false;
    return allocations || output_write(&request->output, profile, true, error);
}

/* Returns the first status that is not 0, with our own failure before the command's. */
static int record(const struct request *request, struct session *session)
{
    g_autoptr(Profile) profile = profile_create(request->session.mode);
    g_autoptr(Profile) allocations = session->alloc_recorder ? profile_create(MODE_ALLOC) : nullptr;
    int status = 0;
    for (uint64_t run = 1;; run++) {
        const int refused = session_start(session, output_is_piped(&request->output));
        if (refused && run == 1)
            return refused;
        if (!refused && allocations)
            recorder_fill(session->alloc_recorder, allocations);
        if (!refused)
            record_run(request, session, profile);
        const bool is_last = refused || run == request->repeats || session->signal;
        if (!is_last) {
            const int ended = session_finish(session);
            status = status ?: ended;
            if (!session->signal)
                continue;
        }
        if (session->signal && request->repeats > 1)
            warn_of_interruption(run, request->repeats);
        session_drop_recorders(session);
        g_autoptr(GError) error = nullptr;
        if (!write_profiles(request, session, profile, allocations, &error))
            status = say_failure(error);
        const int ended = refused ?: is_last ? session_finish(session) : 0;
        return status ?: ended;
    }
}

int record_main(int argc, char **argv)
{
    struct request request = {.repeats = 1,
                              .every = {.session = &request.session, .output = &request.output}};
    argp_parse(&record_argp, argc, argv, ARGP_IN_ORDER, nullptr, &request);
    const struct output_needs needs = output_needs(&request.output);
    request.output.symbols.no_lines = !needs.lines;
    request.session.record.no_origins = !needs.origins && request.session.mode == MODE_CPU &&
                                        !request.session.also_alloc &&
                                        !request.session.record.window_ns;
    request.output.symbols.progress = request.output.quiet ? nullptr : show_download;

    g_autoptr(GError) error = nullptr;
    int status = 0;
    if (request.session.record.window_ns) {
        status = every_record(&request.every);
    } else if (request.session.also_alloc ? two_profiles_check(&request.output, &error)
                                          : output_check(&request.output, &error)) {
        struct session session;
        session_init(&session, &request.session, &request.output.symbols);
        if (request.session.command && !request.output.quiet)
            progress_keep_apart();
        status = record(&request, &session);
        progress_end();
        session_deinit(&session);
    } else {
        status = say_failure(error);
    }
    every_options_deinit(&request.every);
    output_deinit(&request.output);
    session_options_deinit(&request.session);
    return status;
}
