#include "answer.h"
#include "destination.h"

static const struct answer_format *parse_format(const struct argp_state *state,
                                                const struct answer_format *known, const char *text)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const struct answer_format *format = known; format->name; format++)
        g_ptr_array_add(names, (char *)format->name);
    return &known[parse_choice(state, "-f", text, (const char *const *)names->pdata, names->len)];
}

/* -f decides for a single destination, and for any whose ending does not. nullptr if nothing does.
 */
static const struct answer_format *format_for(const struct answer *answer, const char *path)
{
    if (answer->chosen && answer->paths->len == 1)
        return answer->chosen;
    g_autofree char *lower = g_ascii_strdown(path, -1);
    for (const struct answer_format *format = answer->formats; format->name; format++)
        if (g_str_has_suffix(lower, format->ending))
            return format;
    return answer->chosen ?: g_str_equal(path, STDOUT_PATH) ? answer->formats : nullptr;
}

static error_t parse_answer_option(int key, char *text, struct argp_state *state)
{
    struct answer *answer = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        answer->paths = g_ptr_array_new();
        return 0;
    case 'f':
        answer->chosen = parse_format(state, answer->formats, text);
        return 0;
    case 'o':
        g_ptr_array_add(answer->paths, text);
        return 0;
    case ARGP_KEY_END:
        if (!answer->paths->len)
            g_ptr_array_add(answer->paths, STDOUT_PATH);
        for (guint i = 0; i < answer->paths->len; i++)
            if (!format_for(answer, answer->paths->pdata[i]))
                usage_error(state, "cannot tell the format of %s: add -f FORMAT",
                            (char *)answer->paths->pdata[i]);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp answer_argp = {
    .options =
        (const struct argp_option[]){
            {"format", 'f', "FORMAT", .doc = "One of the formats below; text by default"},
            {"output", 'o', "FILE", .doc = "Write here, in the format of its ending; repeatable"},
            {},
        },
    .parser = parse_answer_option,
};

void answer_deinit(struct answer *answer)
{
    g_ptr_array_unref(answer->paths);
}

bool answer_write(const struct answer *answer, const void *result, GError **error)
{
    for (guint i = 0; i < answer->paths->len; i++) {
        const char *path = answer->paths->pdata[i];
        if (!destination_write(path, format_for(answer, path)->write, result, error))
            return false;
    }
    return true;
}

static error_t parse_inputs_option(int key, char *, struct argp_state *state)
{
    struct inputs *inputs = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &inputs->samples;
        state->child_inputs[1] = &inputs->view;
    }
    return ARGP_ERR_UNKNOWN;
}

const struct argp inputs_argp = {
    .parser = parse_inputs_option,
    .children = (const struct argp_child[]){{.argp = &samples_argp}, {.argp = &narrowing_argp}, {}},
};

struct profile *inputs_load(const struct inputs *inputs, char *const *paths, size_t count,
                            GError **error)
{
    struct notes *notes = notes_create();
    struct profile *profile = load_profiles(paths, count, inputs->samples, notes, error);
    notes_flush(notes, say_note);
    notes_destroy(notes);
    return profile;
}
