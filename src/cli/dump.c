/* errbar dump: every thread's state and stack, now. */
#include "answer.h"

#include <errbar/snapshot.h>

enum { OPTION_LINES = 0x100 };

static const struct argp_option options[] = {
    {"pid", 'p', "PID", .doc = "The process"},
    {"lines", OPTION_LINES, .doc = "Add source lines and inlined calls, which takes longer"},
    {},
};

static const struct answer_format dump_formats[] = {
    {"text", ".txt", snapshot_text_write},
    {"json", ".json", snapshot_json_write},
    {},
};

struct request {
    struct answer answer;
    struct symbol_options symbols;
    pid_t pid;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct request *request = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->answer;
        return 0;
    case 'p':
        if (request->pid)
            usage_error(state, "give -p only once");
        request->pid = (pid_t)parse_count(state, "-p", text, 1, INT_MAX);
        return 0;
    case OPTION_LINES:
        request->symbols.no_dwarf = false;
        return 0;
    case ARGP_KEY_END:
        if (!request->pid)
            usage_error(state, "give the process with -p PID");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp dump_argp = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-p PID",
    .doc = "Show every thread's state and stack, who holds which mutex, and any deadlock. The "
           "process is not stopped.\vFormats: text, json.",
    .children = (const struct argp_child[]){{.argp = &answer_argp}, {}},
};

int dump_main(int argc, char **argv)
{
    struct request request = {.answer.formats = dump_formats, .symbols.no_dwarf = true};
    argp_parse(&dump_argp, argc, argv, 0, nullptr, &request);
    g_autoptr(GError) error = nullptr;
    struct notes *notes = notes_create();
    struct snapshot *snapshot = snapshot_take(request.pid, &request.symbols, notes, &error);
    const bool done = snapshot && answer_write(&request.answer, snapshot, &error);
    notes_flush(notes, say_note);
    g_clear_pointer(&snapshot, snapshot_destroy);
    notes_destroy(notes);
    answer_deinit(&request.answer);
    return done ? 0 : say_failure_as_filter(error);
}
