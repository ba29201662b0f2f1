/* The options that narrow and shape the call tree. */
#include "output.h"

enum {
    OPTION_THREADS = 0x1000,
    OPTION_LINES,
    OPTION_NO_INLINE,
    OPTION_INVERT,
    OPTION_FOCUS,
    OPTION_IGNORE,
    OPTION_THREAD,
    OPTION_FROM,
    OPTION_TO,
    OPTION_MIN_SHARE,
    OPTION_CALLERS,
    OPTION_CALLEES,
    OPTION_LIVE,
    OPTION_IDLE,
};

static const struct argp_option shaping_options[] = {
    {"threads", OPTION_THREADS, .doc = "Split by thread"},
    {"invert", OPTION_INVERT, .doc = "Put the leaves at the root"},
    {"min-share", OPTION_MIN_SHARE, "SHARE", .doc = "Fold smaller frames into their parents"},
    {"callers", OPTION_CALLERS, "FUNCTION", .doc = "Show who calls a function"},
    {"callees", OPTION_CALLEES, "FUNCTION", .doc = "Show what a function calls"},
    {},
};

static const struct argp_option narrowing_options[] = {
    {"lines", OPTION_LINES, .doc = "Split by source line"},
    {"no-inline", OPTION_NO_INLINE, .doc = "Fold inlined calls into the function that holds them"},
    {"focus", OPTION_FOCUS, "REGEX", .doc = "Keep only stacks with a frame that matches"},
    {"ignore", OPTION_IGNORE, "REGEX", .doc = "Drop stacks with a frame that matches"},
    {"thread", OPTION_THREAD, "REGEX|TID", .doc = "Keep only these threads"},
    {"from", OPTION_FROM, "TIME", .doc = "Drop what came before this time in the run"},
    {"to", OPTION_TO, "TIME", .doc = "Drop what came after this time in the run"},
    {"live", OPTION_LIVE, .doc = "In an allocation profile, keep only what was never freed"},
    {"idle", OPTION_IDLE, .doc = "In a profile of -m off, also show the waits that count as idle"},
    {},
};

static void check_view(const struct argp_state *state, const struct view *view)
{
    if (view->to_ns && view->to_ns <= view->from_ns)
        usage_error(state, "--to must come after --from");
    if (view->callers_of && view->callees_of)
        usage_error(state, "--callers and --callees cannot be used together");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct view *view = state->input;
    switch (key) {
    case OPTION_THREADS:
        view->threads = true;
        return 0;
    case OPTION_LINES:
        view->lines = true;
        return 0;
    case OPTION_NO_INLINE:
        view->no_inline = true;
        return 0;
    case OPTION_INVERT:
        view->invert = true;
        return 0;
    case OPTION_LIVE:
        view->live = true;
        return 0;
    case OPTION_IDLE:
        view->idle = true;
        return 0;
    case OPTION_FOCUS:
        add_regex(state, "--focus", text, &view->focus);
        return 0;
    case OPTION_IGNORE:
        add_regex(state, "--ignore", text, &view->ignore);
        return 0;
    case OPTION_THREAD:
        add_regex(state, "--thread", text, &view->thread);
        return 0;
    case OPTION_FROM:
        view->from_ns = parse_time(state, "--from", text);
        return 0;
    case OPTION_TO:
        view->to_ns = parse_time(state, "--to", text);
        if (!view->to_ns)
            usage_error(state, "--to must be above 0");
        return 0;
    case OPTION_MIN_SHARE:
        view->min_share = parse_share(state, "--min-share", text);
        return 0;
    case OPTION_CALLERS:
        view->callers_of = parse_function_name(text);
        return 0;
    case OPTION_CALLEES:
        view->callees_of = parse_function_name(text);
        return 0;
    case ARGP_KEY_END:
        check_view(state, view);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp narrowing_argp = {.options = narrowing_options, .parser = parse_option};

static error_t parse_with_child(int key, char *text, struct argp_state *state)
{
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = state->input;
    return parse_option(key, text, state);
}

const struct argp view_argp = {
    .options = shaping_options,
    .parser = parse_with_child,
    .children = (const struct argp_child[]){{.argp = &narrowing_argp}, {}},
};

void view_deinit(struct view *view)
{
    clear_regex(&view->focus);
    clear_regex(&view->ignore);
    clear_regex(&view->thread);
}
