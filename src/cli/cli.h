/* What the subcommands share: exit statuses, messages and the reading of option values. */
#pragma once

#include <errbar/base.h>

#include <argp.h>

enum {
    EXIT_REGRESSION = 1,
    EXIT_USAGE = 2,
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

/* Subcommands. argv[0] is "errbar NAME"; each returns the exit status. */
int record_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int whatif_main(int argc, char **argv);
int plan_main(int argc, char **argv);
int dump_main(int argc, char **argv);
int top_main(int argc, char **argv);

/* Messages go to stderr as "errbar: ...", cleaned of control characters, line by line. */
void say_note(enum note_level level, const char *text);
/* For -q: passes over all but warnings. */
void say_warning(enum note_level level, const char *text);
/* Prints the error and returns EXIT_OWN_FAILURE. */
int say_failure(const GError *error);
/* For output that can be made again: a reader that leaves early, as head does, is no news. */
int say_failure_as_filter(const GError *error);

/* Option values. Each ends the program with a usage error that names the option and the value. */
uint64_t parse_time(const struct argp_state *state, const char *option, const char *text);
/* "2%" or "0.02", as a fraction in 0..1. */
double parse_share(const struct argp_state *state, const char *option, const char *text);
uint64_t parse_count(const struct argp_state *state, const char *option, const char *text,
                     uint64_t least, uint64_t most);
/* Bytes, from 1 to 1 TiB: "4096", "64K", "2M" or "1GiB". */
uint64_t parse_size(const struct argp_state *state, const char *option, const char *text);
/* The index of `text` among `choices`. */
size_t parse_choice(const struct argp_state *state, const char *option, const char *text,
                    const char *const *choices, size_t count);
/* Cuts off, in place, a suffix such as _[k] that was copied from a report with the name. */
char *parse_function_name(char *text);
/* A repeated option adds an alternative. Free the result with clear_regex. */
void add_regex(const struct argp_state *state, const char *option, const char *text,
               const GRegex **regex);
void clear_regex(const GRegex **regex);
[[noreturn]] void usage_error(const struct argp_state *state, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
