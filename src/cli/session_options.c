#include "session.h"

#include <math.h>
#include <unistd.h>

enum {
    KEY_CGROUP = 0x300,
    KEY_OWN_CGROUP,
    KEY_PERIOD,
    KEY_DELAY,
    KEY_KILL,
    KEY_UNWIND,
    KEY_RING,
    KEY_IDLE_IN,
    KEY_ALLOC_INTERVAL
};

static const struct argp_option option_table[] = {
    {.doc = "What to profile, if not a command:", .group = 1},
    {"pid", 'p', "PID,...", 0, "Attach to these processes and their children", 0},
    {"cgroup", KEY_CGROUP, "PATH", 0, "Whatever runs in this cgroup", 0},
    {"all", 'a', nullptr, 0, "The whole machine", 0},
    {.doc = "Sampling:", .group = 2},
    {"mode", 'm', "MODE", 0, "cpu (default), wall, off, lock, alloc or cpu,alloc", 0},
    {"alloc-interval", KEY_ALLOC_INTERVAL, "SIZE", 0,
     "Mean bytes between sampled allocations: 4096, 64K, 2M (default 512K)", 0},
    {"idle-in", KEY_IDLE_IN, "REGEX", 0, "Count waits below a function that matches as idle", 0},
    {"frequency", 'F', "HZ", 0,
     "Nominal samples a second for each thread (default 1000; 99 with -m wall or off)", 0},
    {"period", KEY_PERIOD, "TIME|N", 0, "An exact period: a time, or with -e a count", 0},
    {"event", 'e', "EVENT", 0, "Sample cycles, cache-misses, page-faults, ... instead of time", 0},
    {"duration", 'd', "TIME", 0, "Stop after 10, 10s, 500ms, 2m", 0},
    {"delay", KEY_DELAY, "TIME", 0, "Start after this long", 0},
    {"kill", KEY_KILL, nullptr, 0, "End the command when the recording ends", 0},
    {"own-cgroup", KEY_OWN_CGROUP, nullptr, 0,
     "Run the command in a cgroup of its own, so that very short tasks are sampled", 0},
    {"unwind", KEY_UNWIND, "HOW", 0, "auto (default), dwarf, fp or libunwind", 0},
    {"ring-size", KEY_RING, "KIB", 0, "The most memory for each CPU's ring (default: by rate)", 0},
    {},
};

static void add_pids(const struct argp_state *state, struct session_options *options,
                     const char *list)
{
    if (!options->pids)
        options->pids = g_array_new(false, false, sizeof(pid_t));
    /* Spaces and newlines too, for -p "$(pidof x)" and -p "$(pgrep x)". */
    g_auto(GStrv) words = g_strsplit_set(list, ", \n", -1);
    const guint before = options->pids->len;
    for (char **word = words; *word; word++) {
        if (!**word)
            continue;
        const pid_t pid = (pid_t)parse_count(state, "-p", *word, 1, INT_MAX);
        if (pid == getpid())
            usage_error(state, "-p %d is errbar itself", pid);
        g_array_append_val(options->pids, pid);
    }
    if (options->pids->len == before)
        usage_error(state, "-p was given no process id");
}

static const struct counter *parse_counter(const struct argp_state *state, const char *text)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const struct counter *counter = counters; counter->name; counter++)
        g_ptr_array_add(names, (void *)counter->name);
    g_ptr_array_add(names, "cpu-clock");
    const struct counter *counter =
        &counters[parse_choice(state, "-e", text, (const char *const *)names->pdata, names->len)];
    return counter->name ? counter : nullptr;
}

static double parse_rate(const struct argp_state *state, const char *text)
{
    char *end = nullptr;
    const double rate = g_ascii_strtod(text, &end);
    if (*end || !(rate >= 0.01 && rate <= 1e9))
        usage_error(state, "-F takes a rate in Hz such as 1000, not '%s'", text);
    return rate;
}

/* A path as /proc/PID/cgroup gives it is taken from the hierarchy's top. */
static char *cgroup_folder(const char *path)
{
    g_autofree char *procs = g_build_filename(path, "cgroup.procs", nullptr);
    g_autofree char *mount = proc_cgroup_mount("perf_event");
    if (!mount || g_file_test(procs, G_FILE_TEST_EXISTS) || g_str_has_prefix(path, mount))
        return g_strdup(path);
    return g_build_filename(mount, path, nullptr);
}

static void settle_period(const struct argp_state *state, struct session_options *options)
{
    struct sampler_options *sampler = &options->record.sampler;
    const bool counts_every_thread = options->mode == MODE_WALL || options->mode == MODE_OFF;
    const double usual_hz = options->record.window_ns || counts_every_thread ? 99 : 1000;
    if (options->rate_hz > 0 && options->period_text)
        usage_error(state, "-F and --period both set the rate; give one");
    if (options->rate_hz > 0 && sampler->counter)
        usage_error(state, "-e samples every so many events; use --period N in place of -F");
    options->record.exact_period = options->period_text;
    if (sampler->counter)
        sampler->period = options->period_text
                              ? parse_count(state, "--period", options->period_text, 1, INT64_MAX)
                              : sampler->counter->default_period;
    else if (options->period_text)
        sampler->period = parse_time(state, "--period", options->period_text);
    else
        sampler->period =
            (uint64_t)llround(1e9 / (options->rate_hz > 0 ? options->rate_hz : usual_hz));
    if (!sampler->period)
        usage_error(state, "--period must be above 0");
}

static void check_target(const struct argp_state *state, const struct session_options *options)
{
    const int targets = !!options->command + !!options->pids + !!options->cgroup + options->machine;
    if (targets != 1)
        usage_error(state, "give %s of: -- COMMAND, -p PID, --cgroup PATH, -a",
                    targets ? "only one" : "one");
    if (!options->command && (options->own_cgroup || options->kill))
        usage_error(state, "%s is only for a launched command",
                    options->kill ? "--kill" : "--own-cgroup");
}

static void settle_alloc(const struct argp_state *state, struct session_options *options)
{
    if (options->mode != MODE_ALLOC && !options->also_alloc) {
        if (options->alloc_interval)
            usage_error(state, "--alloc-interval is only for -m alloc");
        return;
    }
    if (!options->command)
        usage_error(state, "-m alloc cannot attach, since it preloads a library; give -- COMMAND");
    if (!options->also_alloc &&
        (options->rate_hz > 0 || options->period_text || options->record.sampler.counter))
        usage_error(state,
                    "-m alloc samples bytes; use --alloc-interval in place of -F, --period or -e");
    options->alloc_interval = options->alloc_interval ?: ALLOC_DEFAULT_INTERVAL;
}

static void settle_waiting(const struct argp_state *state, struct session_options *options)
{
    if (!mode_waits(options->mode) && options->record.wait.idle_in)
        usage_error(state, "--idle-in is only for -m wall, off and lock");
    if (mode_waits(options->mode) && options->record.sampler.counter)
        usage_error(state, "-m %s samples time, so it cannot be used with -e",
                    profile_mode_names[options->mode]);
    if (mode_waits(options->mode))
        options->record.wait.mode = options->mode;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    static const char *const methods[] = {"auto", "dwarf", "fp", "libunwind"};
    struct session_options *options = state->input;
    switch (key) {
    case 'p':
        add_pids(state, options, text);
        break;
    case KEY_CGROUP:
        g_free(options->cgroup);
        options->cgroup = cgroup_folder(text);
        break;
    case 'a':
        options->machine = true;
        break;
    case 'm':
        options->also_alloc = g_str_equal(text, "cpu,alloc") || g_str_equal(text, "alloc,cpu");
        options->mode = options->also_alloc
                            ? MODE_CPU
                            : (enum profile_mode)parse_choice(state, "-m", text, profile_mode_names,
                                                              MODE_COUNT);
        break;
    case KEY_ALLOC_INTERVAL:
        options->alloc_interval = parse_size(state, "--alloc-interval", text);
        break;
    case KEY_IDLE_IN:
        add_regex(state, "--idle-in", text, &options->record.wait.idle_in);
        break;
    case 'F':
        options->rate_hz = parse_rate(state, text);
        break;
    case KEY_PERIOD:
        options->period_text = text;
        break;
    case 'e':
        options->record.sampler.counter = parse_counter(state, text);
        break;
    case 'd':
        if (!(options->record.duration_ns = parse_time(state, "-d", text)))
            usage_error(state, "-d must be above 0");
        break;
    case KEY_DELAY:
        options->delay_ns = parse_time(state, "--delay", text);
        break;
    case KEY_KILL:
        options->kill = true;
        break;
    case KEY_OWN_CGROUP:
        options->own_cgroup = true;
        break;
    case KEY_UNWIND:
        options->record.unwind = (enum unwind_method)parse_choice(state, "--unwind", text, methods,
                                                                  G_N_ELEMENTS(methods));
        break;
    case KEY_RING:
        options->record.sampler.ring_size =
            (size_t)512 << g_bit_storage(parse_count(state, "--ring-size", text, 64, 1 << 20));
        break;
    case ARGP_KEY_ARG:
        options->command = state->argv + state->next - 1;
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        check_target(state, options);
        settle_alloc(state, options);
        settle_waiting(state, options);
        settle_period(state, options);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp session_argp = {.options = option_table, .parser = parse_option};

void session_options_deinit(struct session_options *options)
{
    g_clear_pointer(&options->pids, g_array_unref);
    g_clear_pointer(&options->cgroup, g_free);
    clear_regex(&options->record.wait.idle_in);
}
