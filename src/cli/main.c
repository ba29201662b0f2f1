#include "cli.h"
#include "progress.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

const char *argp_program_version = "errbar " ERRBAR_VERSION;

static const struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} subcommands[] = {
    {"record", record_main, "launch or attach, and write a profile (the default)"},
    {"report", report_main, "view, convert or merge profiles"},
    {"diff", diff_main, "what changed by more than the noise"},
    {"whatif", whatif_main, "what the whole gains if a function gets faster"},
    {"plan", plan_main, "the samples and seconds that a precision needs"},
    {"top", top_main, "a live view; same targets as record"},
    {"dump", dump_main, "every thread's state and stack, now"},
    {"doctor", doctor_main, "what this machine allows, and the smallest fix for the rest"},
};

static void print_overview(FILE *stream)
{
    fputs("Usage: errbar [OPTION...] -- COMMAND [ARG...]\n"
          "  or:  errbar [OPTION...] -p PID[,PID...]\n"
          "  or:  errbar SUBCOMMAND [OPTION...]\n"
          "A sampling profiler with whole stacks and an error bound on every share.\n\n",
          stream);
    for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++)
        fprintf(stream, "  %-8s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\n'errbar SUBCOMMAND --help' lists the options; 'man errbar' is the manual.\n", stream);
}

/* GLib would trap when an allocation fails, which looks like a crash and may leave a core file. */
static void report_fatal(const char *domain, GLogLevelFlags level, const char *text, void *context)
{
    if (strstr(text, "failed to allocate")) {
        progress_clear();
        fputs("errbar: out of memory\n", stderr);
        _exit(EXIT_OWN_FAILURE);
    }
    g_log_default_handler(domain, level, text, context);
}

/* Otherwise a descriptor of ours would take a closed stream's number, and get its messages. The
 * stand-ins refuse reads and writes, and a launched command finds them closed again. */
static void reserve_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_PATH | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, report_fatal, nullptr);
    argp_err_exit_status = EXIT_USAGE;
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (g_str_equal(argv[1], "--help") || g_str_equal(argv[1], "-h")) {
        print_overview(stdout);
        return 0;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++) {
        if (g_str_equal(argv[1], subcommands[i].name)) {
            g_autofree char *name = g_strconcat("errbar ", argv[1], nullptr);
            argv[1] = name;
            return subcommands[i].run(argc - 1, argv + 1);
        }
    }
    argv[0] = "errbar";
    g_autofree char *program = *argv[1] == '-' || strchr(argv[1], '/')
                                   ? g_strdup(argv[1])
                                   : g_find_program_in_path(argv[1]);
    if (program)
        return record_main(argc, argv);
    g_autoptr(GError) error = nullptr;
    fail(&error, "'%s' is neither a subcommand nor a program on the PATH; see errbar --help",
         argv[1]);
    say_failure(error);
    return EXIT_NOT_FOUND;
}
