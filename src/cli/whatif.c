/* errbar whatif: Amdahl's law on a profile. */
#include "answer.h"

#include <math.h>

/* Keeps the time that a slowdown leaves finite. */
constexpr double LEAST_FACTOR = 1e-9;

static const struct answer_format whatif_formats[] = {
    {"text", ".txt", whatif_text_write},
    {"json", ".json", whatif_json_write},
    {},
};

struct request {
    struct answer answer;
    struct inputs inputs;
    char *path;
    struct whatif_target *targets;
    size_t count;
};

/* Cuts `text` down to the name. That may hold an '=', as operator== does. */
static struct whatif_target parse_target(const struct argp_state *state, char *text)
{
    char *equals = strrchr(text, '='), *end = nullptr;
    const double factor = equals ? g_ascii_strtod(equals + 1, &end) : NAN;
    if (!(factor >= LEAST_FACTOR) || equals == text || (*end && g_ascii_strcasecmp(end, "x") != 0))
        usage_error(state, "expected NAME=5x or NAME=inf, with a factor above 0, not '%s'", text);
    *equals = '\0';
    return (struct whatif_target){.name = parse_function_name(text), .factor = factor};
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct request *request = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->answer;
        state->child_inputs[1] = &request->inputs;
        request->targets = g_new(struct whatif_target, (size_t)state->argc);
        return 0;
    case ARGP_KEY_ARG:
        if (request->path)
            request->targets[request->count++] = parse_target(state, text);
        else
            request->path = text;
        return 0;
    case ARGP_KEY_END:
        if (!request->count)
            usage_error(state, "name a profile, and then what to speed up, such as parse=5x");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp whatif_argp = {
    .parser = parse_option,
    .args_doc = "FILE NAME=FACTOR...",
    .doc = "Tell what the whole gains if a function, with all that it calls, gets faster. FACTOR "
           "is such as 5x, or inf. NAME may also be a state of a wall profile, such as [io]."
           "\vFormats: text, json.",
    .children = (const struct argp_child[]){{.argp = &answer_argp}, {.argp = &inputs_argp}, {}},
};

static bool run(struct request *request, GError **error)
{
    g_autoptr(Profile) profile = inputs_load(&request->inputs, &request->path, 1, error);
    g_autoptr(Tree) tree = profile ? tree_create(profile, &request->inputs.view, error) : nullptr;
    struct whatif whatif;
    return tree && whatif_compute(&whatif, tree, request->targets, request->count, error) &&
           answer_write(&request->answer, &whatif, error);
}

int whatif_main(int argc, char **argv)
{
    struct request request = {.answer.formats = whatif_formats};
    argp_parse(&whatif_argp, argc, argv, 0, nullptr, &request);
    g_autoptr(GError) error = nullptr;
    const bool done = run(&request, &error);
    answer_deinit(&request.answer);
    view_deinit(&request.inputs.view);
    g_free(request.targets);
    return done ? 0 : say_failure_as_filter(error);
}
