/* errbar diff: what changed by more than the noise. */
#include "answer.h"

#include <errbar/html.h>

#include <math.h>

enum { OPTION_VS = 0x100, OPTION_OPS, OPTION_FAIL_ABOVE, OPTION_MIN_SHARE };

static const struct argp_option options[] = {
    {"vs", OPTION_VS, .doc = "Ends the files before, and begins the files after"},
    {"ops", OPTION_OPS, "N,M",
     .doc = "The operations that a run completed before and after: compare the cost of one"},
    {"fail-above", OPTION_FAIL_ABOVE, "SHARE",
     .doc = "Exit with 1 if what was added surely passes this share of the total before"},
    {"min-share", OPTION_MIN_SHARE, "SHARE",
     .doc = "Judge smaller functions only together (default: 0.5%)"},
    {},
};

static const struct answer_format diff_formats[] = {
    {"text", ".txt", diff_text_write},
    {"json", ".json", diff_json_write},
    {"folded", ".folded", diff_folded_write},
    {"html", ".html", diff_html_write},
    {},
};

struct request {
    struct answer answer;
    struct inputs inputs;
    struct diff_options options;
    double fail_above;
    char **paths;
    size_t count, before_count;
    bool split; /* by --vs */
};

static void parse_ops(const struct argp_state *state, const char *text, double ops[SIDES])
{
    char *end = nullptr;
    ops[BEFORE] = g_ascii_strtod(text, &end);
    ops[AFTER] = *end == ',' ? g_ascii_strtod(end + 1, &end) : 0;
    for (enum side side = BEFORE; side < SIDES; side++)
        if (*end || !(ops[side] >= 1e-6 && ops[side] <= 1e18))
            usage_error(state, "--ops takes two numbers above 0, such as 1000,1200, not '%s'",
                        text);
}

static void settle_sides(const struct argp_state *state, struct request *request)
{
    if (!request->split && request->count != 2)
        usage_error(state, "name two profiles, or several a side as A1 A2 --vs B1 B2");
    if (!request->split)
        request->before_count = 1;
    if (request->before_count == 0 || request->before_count == request->count)
        usage_error(state, "--vs needs at least one file on each side");
    size_t from_stdin = 0;
    for (size_t i = 0; i < request->count; i++)
        from_stdin += g_str_equal(request->paths[i], "-");
    if (from_stdin > 1)
        usage_error(state, "only one profile can come from stdin");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct request *request = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->answer;
        state->child_inputs[1] = &request->inputs;
        request->paths = g_new(char *, (size_t)state->argc);
        return 0;
    case OPTION_VS:
        if (request->split)
            usage_error(state, "--vs can be given only once");
        request->split = true;
        request->before_count = request->count;
        return 0;
    case OPTION_OPS:
        parse_ops(state, text, request->options.ops);
        return 0;
    case OPTION_FAIL_ABOVE:
        request->fail_above = parse_share(state, "--fail-above", text);
        return 0;
    case OPTION_MIN_SHARE:
        request->options.min_share = parse_share(state, "--min-share", text);
        return 0;
    case ARGP_KEY_ARG:
        request->paths[request->count++] = text;
        return 0;
    case ARGP_KEY_END:
        settle_sides(state, request);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp diff_argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "BEFORE AFTER\nBEFORE... --vs AFTER...",
    .doc =
        "Tell what changed between two profiles by more than the noise."
        "\vFormats: text, json, html, and folded, with two counts, for differential flame graphs.",
    .children = (const struct argp_child[]){{.argp = &answer_argp}, {.argp = &inputs_argp}, {}},
};

static int apply_gate(const struct diff *diff, double limit)
{
    const double added = diff_added_at_least(diff);
    if (added <= limit)
        return 0;
    g_autofree char *text =
        g_strdup_printf("regression: at least %.1f%% was added to the %s before; the limit is %g%%",
                        100 * added, quantity_name(diff->trees[BEFORE]->profile), 100 * limit);
    say_note(NOTE_INFO, text);
    return EXIT_REGRESSION;
}

static bool run(struct request *request, int *status, GError **error)
{
    const struct inputs *inputs = &request->inputs;
    const size_t split = request->before_count;
    g_autoptr(Profile) old = inputs_load(inputs, request->paths, split, error);
    g_autoptr(Profile) new =
        old ? inputs_load(inputs, request->paths + split, request->count - split, error) : nullptr;
    g_autoptr(Tree) before = new ? tree_create(old, &inputs->view, error) : nullptr;
    g_autoptr(Tree) after = before ? tree_create(new, &inputs->view, error) : nullptr;
    g_autoptr(Diff) diff = after ? diff_create(before, after, &request->options, error) : nullptr;
    if (!diff || !answer_write(&request->answer, diff, error))
        return false;
    /* More likely a recording that went wrong than a program that costs nothing. */
    if (after->total.weight == 0)
        say_note(NOTE_WARNING, "the profile after has no samples");
    *status = apply_gate(diff, request->fail_above);
    return true;
}

int diff_main(int argc, char **argv)
{
    struct request request = {.answer.formats = diff_formats,
                              .options.min_share = DIFF_DEFAULT_MIN_SHARE,
                              .fail_above = INFINITY};
    argp_parse(&diff_argp, argc, argv, ARGP_IN_ORDER, nullptr, &request);
    g_autoptr(GError) error = nullptr;
    int status = 0;
    const bool done = run(&request, &status, &error);
    answer_deinit(&request.answer);
    view_deinit(&request.inputs.view);
    g_free(request.paths);
    return done ? status : say_failure_as_filter(error);
}
