/* errbar report: view, convert or merge profiles. */
#include "load.h"
#include "output.h"

#include <unistd.h>

enum { OPTION_SOURCE = 0x100 };

static const struct argp_option options[] = {
    {"source", OPTION_SOURCE, "FUNCTION",
     .doc = "Show a function's source, with each line's share"},
    {},
};

struct report {
    struct output output;
    uint64_t samples;
    char **paths;
    size_t count;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct report *report = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &report->output;
        state->child_inputs[1] = &report->samples;
        return 0;
    case OPTION_SOURCE:
        report->output.source = parse_function_name(text);
        report->output.view.lines = true;
        return 0;
    case ARGP_KEY_ARGS:
        report->paths = state->argv + state->next;
        report->count = (size_t)(state->argc - state->next);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp report_argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[FILE...]",
    .doc = "View, convert or merge profiles: pprof files or folded stacks. - is stdin. With no "
           "FILE, opens the last recording that was not saved.",
    .children = (const struct argp_child[]){{.argp = &output_argp}, {.argp = &samples_argp}, {}},
};

static struct profile *load(const struct report *report, struct notes *notes, GError **error)
{
    if (report->count)
        return load_profiles(report->paths, report->count, report->samples, notes, error);
    g_autofree char *last = last_profile_path();
    if (access(last, F_OK) != 0) {
        fail(error, "no recording is kept in %s; name a file, or - for stdin", last);
        return nullptr;
    }
    notes_add(notes, NOTE_INFO, "reading the last recording, %s", last);
    return load_profiles(&last, 1, report->samples, notes, error);
}

static bool run(const struct report *report, GError **error)
{
    if (!output_check(&report->output, error))
        return false;
    struct notes *notes = notes_create();
    g_autoptr(Profile) profile = load(report, notes, error);
    const struct symbol_options *symbols = &report->output.symbols;
    if (profile && (symbols->folders || symbols->debuginfod))
        symbolize_saved_profile(profile, symbols, notes);
    notes_flush(notes, report->output.quiet ? say_warning : say_note);
    notes_destroy(notes);
    return profile && output_write(&report->output, profile, false, error);
}

int report_main(int argc, char **argv)
{
    struct report report = {};
    argp_parse(&report_argp, argc, argv, 0, nullptr, &report);
    g_autoptr(GError) error = nullptr;
    const bool done = run(&report, &error);
    output_deinit(&report.output);
    return done ? 0 : say_failure_as_filter(error);
}
