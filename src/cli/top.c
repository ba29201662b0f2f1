/* errbar top: a live view of a recording. The recording is one run of short windows, and the view
 * changes only between two of them, when the clocks and [unsampled] are settled. */
#include "destination.h"
#include "load.h"
#include "output.h"
#include "session.h"
#include "top_draw.h"
#include "top_terminal.h"

#include <unistd.h>

constexpr uint64_t WINDOW_NS = NS_PER_S;
/* A snapshot is put off until this many times its own cost has passed. */
enum { REST_FACTOR = 50 };
enum { KEY_ESCAPE = 27 };

struct request {
    struct session_options session;
    struct output output;
};

struct top {
    const struct request *request;
    struct session session;
    struct profile *profile;
    struct terminal terminal;
    struct capture capture;
    struct live_table table;
    struct display display;
    uint64_t next_snapshot_ns;
    bool wants_write, wants_reset; /* both wait for the window's end */
    bool quit;
};

static error_t parse_option(int key, char *, struct argp_state *state)
{
    struct request *request = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &request->session;
        state->child_inputs[1] = &request->output;
    }
    if (key == ARGP_KEY_END && request->session.alloc_interval)
        usage_error(state, "-m alloc has no live view; use 'errbar record'");
    return ARGP_ERR_UNKNOWN;
}

static const struct argp top_argp = {
    .parser = parse_option,
    .args_doc = "-- COMMAND [ARG...]\n-p PID[,PID...]",
    .doc = "Watch a profile grow, with an error bound on every share. At the end it is written as "
           "by 'errbar record'.\vIn the view, ? lists the keys. -m alloc has no live view.",
    .children =
        (const struct argp_child[]){{&session_argp, .group = 1}, {&output_argp, .group = 2}, {}},
};

static char *describe_target(const struct session_options *options)
{
    GString *text = g_string_new(profile_mode_names[options->mode]);
    for (char **word = options->command; word && *word; word++)
        g_string_append_printf(text, "%s%s", word == options->command ? ": " : " ", *word);
    for (guint i = 0; options->pids && i < options->pids->len; i++)
        g_string_append_printf(text, "%s%d", i ? "," : ": pid ",
                               g_array_index(options->pids, pid_t, i));
    if (options->cgroup || options->machine)
        g_string_append_printf(text, ": %s", options->cgroup ?: "the whole machine");
    return g_string_free(text, false);
}

static void set_message(struct top *top, const char *text)
{
    g_free(top->display.message);
    top->display.message = g_strdup(text);
}

static void take_snapshot(struct top *top)
{
    const uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct view view = top->request->output.view;
    view.invert = false;
    view.callers_of = view.callees_of = nullptr;
    view.min_share = 0;
    g_autoptr(GError) error = nullptr;
    live_table_show(&top->table, tree_create(top->profile, &view, &error));
    if (error)
        set_message(top, error->message);
    top->next_snapshot_ns =
        now_ns() + REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
}

static void write_profile(struct top *top)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *name = g_date_time_format(now, "errbar-%Y%m%d-%H%M%S.pb.gz");
    g_autofree char *path = destination_unused_path(name, &(unsigned){});
    g_autoptr(GError) error = nullptr;
    g_autofree char *text = save_profile(top->profile, path, &error)
                                ? g_strconcat("wrote ", path, nullptr)
                                : g_strdup(error->message);
    say_note(error ? NOTE_WARNING : NOTE_INFO, text);
    set_message(top, text);
    top->wants_write = false;
}

static void start_profile(struct top *top)
{
    struct profile *old = top->profile;
    live_table_show(&top->table, nullptr);
    top->profile = profile_create(top->request->session.mode);
    recorder_fill(top->session.recorder, top->profile);
    profile_destroy(old);
    top->next_snapshot_ns = 0;
    top->wants_reset = top->display.paused = false;
}

static void end_window(struct top *top)
{
    if (top->wants_write)
        write_profile(top);
    else if (top->wants_reset)
        set_message(top, nullptr);
    if (top->wants_reset)
        start_profile(top);
    else if (!top->display.paused && top->terminal.shown && now_ns() >= top->next_snapshot_ns)
        take_snapshot(top);
}

static void press_in_table(struct live_table *table, int key)
{
    if (key == KEY_DOWN || key == 'j')
        live_table_move(table, 1);
    else if (key == KEY_UP || key == 'k')
        live_table_move(table, -1);
    else if (key == KEY_NPAGE || key == KEY_PPAGE)
        live_table_move(table, key == KEY_NPAGE ? display_rows() : -display_rows());
    else if (key == KEY_HOME || key == KEY_END)
        live_table_move(table, key == KEY_END ? INT_MAX : INT_MIN);
    else if (key == '\n' || key == KEY_ENTER || key == KEY_RIGHT)
        live_table_open(table, RELATION_CALLEES);
    else if (key == 'c')
        live_table_open(table, RELATION_CALLERS);
    else if (key == KEY_LEFT || key == KEY_ESCAPE || key == KEY_BACKSPACE)
        live_table_back(table);
    else if (key == 's')
        live_table_sort(table, (table->order + 1) % ORDER_COUNT);
}

static void press(struct top *top, int key)
{
    struct display *display = &top->display;
    const enum page page = key == 'i' ? PAGE_REMARKS : key == 'o' ? PAGE_OUTPUT : PAGE_HELP;
    set_message(top, key == 'w' ? "Writing." : key == 'r' ? "Resetting." : nullptr);
    if (key == 'w')
        top->wants_write = true;
    else if (key == 'r')
        top->wants_reset = true;
    else if (key == 'p' || key == ' ')
        display->paused = !display->paused;
    else if (key == 'i' || key == 'o' || key == '?')
        display->page = display->page == page ? PAGE_TABLE : page;
    else if (display->page != PAGE_TABLE)
        display->page = PAGE_TABLE;
    else
        press_in_table(&top->table, key);
}

/* Returns whether there were any. */
static bool take_keys(struct top *top)
{
    bool any = false;
    for (int key = 0; !top->quit && (key = terminal_key(&top->terminal)) != ERR; any = true) {
        top->quit = key == 'q' || key == KEY_HUNG_UP;
        if (top->quit && !top->session.signal)
            kill(getpid(), SIGTERM); /* which the session passes on to the command */
        else if (key != KEY_RESIZE)
            press(top, key);
    }
    return any;
}

static void watch_recording(struct top *top)
{
    start_profile(top);
    for (;;) {
        const enum recorder_state state =
            session_step(&top->session, top->quit ? -1 : top->terminal.fd);
        notes_flush(top->session.notes, top->request->output.quiet ? say_warning : say_note);
        if (state == RECORDER_ENDED)
            break;
        if (state == RECORDER_WINDOW_ENDED)
            end_window(top);
        const bool changed = take_keys(top) || state == RECORDER_WINDOW_ENDED;
        if (top->terminal.shown && (changed || top->display.page == PAGE_OUTPUT))
            display_draw(&top->display, &top->table, &top->capture);
    }
    if (top->wants_write)
        write_profile(top);
}

static int run(struct top *top)
{
    const struct output *output = &top->request->output;
    const bool piped = output_is_piped(output);
    g_autoptr(GError) error = nullptr;
    if (!terminal_open(&top->terminal, &error) || !capture_begin(&top->capture, &error)) {
        terminal_close(&top->terminal);
        return say_failure(error);
    }
    display_draw(&top->display, &top->table, &top->capture);
    int status = session_start(&top->session, piped);
    if (!status)
        watch_recording(top);
    terminal_close(&top->terminal);
    capture_release(&top->capture);
    if (!status && !output_write(output, top->profile, true, &error))
        status = say_failure(error);
    const int ended = session_finish(&top->session);
    capture_end(&top->capture);
    return status ?: top->quit && ended == 128 + SIGTERM ? 0 : ended;
}

int top_main(int argc, char **argv)
{
    struct request request = {};
    argp_parse(&top_argp, argc, argv, ARGP_IN_ORDER, nullptr, &request);
    request.session.record.window_ns = WINDOW_NS;

    g_autoptr(GError) error = nullptr;
    int status = 0;
    if (output_check(&request.output, &error)) {
        struct top top = {&request, .display.title = describe_target(&request.session)};
        live_table_init(&top.table);
        session_init(&top.session, &request.session, &request.output.symbols);
        status = run(&top);
        session_deinit(&top.session);
        live_table_deinit(&top.table);
        profile_destroy(top.profile);
        g_free(top.display.title);
        g_free(top.display.message);
    } else {
        status = say_failure(error);
    }
    output_deinit(&request.output);
    session_options_deinit(&request.session);
    return status;
}
