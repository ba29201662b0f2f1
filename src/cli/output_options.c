/* The options that say where a profile goes, and in what form. */
#include "output.h"

enum { OPTION_BOUNDS = 0x1100, OPTION_ROWS, OPTION_SYMBOLS, OPTION_DEBUGINFOD, OPTION_SIGNATURES };

static const struct argp_option options[] = {
    {.doc = "Output:"},
    {"output", 'o', "FILE", .doc = "Write to FILE, whose ending picks the format; repeatable"},
    {"format", 'f', "FORMAT", .doc = "folded, text, tree, json, pprof or html"},
    {"bounds", OPTION_BOUNDS, .doc = "End each folded name in its share and standard error"},
    {"rows", OPTION_ROWS, "N", .doc = "Show at most N rows of the text report, or 'all'"},
    {"quiet", 'q', .doc = "Print only warnings and errors to stderr"},
    {"symbols", OPTION_SYMBOLS, "DIR", .doc = "Look here for binaries and debug files; repeatable"},
    {"debuginfod", OPTION_DEBUGINFOD, .doc = "Fetch debug files from $DEBUGINFOD_URLS"},
    {"signatures", OPTION_SIGNATURES, .doc = "Keep the parameter lists of C++ functions"},
    {},
};

static const struct format *parse_format(const struct argp_state *state, const char *text)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const struct format *format = formats; format->name; format++)
        g_ptr_array_add(names, (char *)format->name);
    return &formats[parse_choice(state, "-f", text, (const char *const *)names->pdata, names->len)];
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct output *output = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &output->view;
        output->paths = g_ptr_array_new();
        output->folders = g_array_new(true, false, sizeof(char *));
        return 0;
    case 'o':
        g_ptr_array_add(output->paths, text);
        return 0;
    case 'f':
        output->format = parse_format(state, text);
        return 0;
    case 'q':
        output->quiet = true;
        return 0;
    case OPTION_BOUNDS:
        output->bounds = true;
        return 0;
    case OPTION_ROWS:
        output->rows = g_str_equal(text, "all")
                           ? G_MAXUINT
                           : (unsigned)parse_count(state, "--rows", text, 1, G_MAXUINT);
        return 0;
    case OPTION_SYMBOLS:
        if (!g_file_test(text, G_FILE_TEST_IS_DIR))
            usage_error(state, "--symbols takes a folder, and '%s' is not one", text);
        g_array_append_val(output->folders, text);
        output->symbols.folders = (const char *const *)output->folders->data;
        return 0;
    case OPTION_DEBUGINFOD:
        output->symbols.debuginfod = true;
        return 0;
    case OPTION_SIGNATURES:
        output->symbols.signatures = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp output_argp = {
    .options = options,
    .parser = parse_option,
    .children = (const struct argp_child[]){{&view_argp, .header = "Views:"}, {}},
};

void output_deinit(struct output *output)
{
    view_deinit(&output->view);
    g_clear_pointer(&output->paths, g_ptr_array_unref);
    g_clear_pointer(&output->folders, g_array_unref);
}
