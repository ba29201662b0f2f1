/* Elapsed time against CPU time, and what that says about the program. */
#include "private.h"

/* Busy cores, on average. */
constexpr double MOSTLY_WAITING = 0.5;
constexpr double CPU_BOUND = 0.8;
constexpr double PARALLEL = 1.2;
/* Parts of the elapsed time, or of the time that threads wanted a CPU. */
constexpr double WORTH_MENTION = 0.01;
constexpr double HELD_BACK = 0.1;
constexpr double CROWDED = 0.25;
constexpr double SATURATED = 0.9;

static double of_elapsed(const struct profile_run *run, int64_t ns)
{
    return (double)ns / (double)run->wall_ns;
}

static double busy_cores(const struct profile_run *run)
{
    return of_elapsed(run, run->user_ns) + of_elapsed(run, run->system_ns);
}

static double quota_cpus(const struct profile_run *run)
{
    return (double)run->quota_millicpus / 1000;
}

static void describe_times(GArray *remarks, const struct profile_run *run)
{
    const double busy = busy_cores(run);
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_printf(text, "Elapsed %s, user %s, system %s: %.0f%% of one core",
                    spell_time((double)run->wall_ns).text, spell_time((double)run->user_ns).text,
                    spell_time((double)run->system_ns).text, 100 * busy);
    if (run->allowed_cpus > 1)
        g_string_append_printf(text, ", %.0f%% of the %s allowed CPUs",
                               100 * busy / (double)run->allowed_cpus,
                               spell_count((uint64_t)run->allowed_cpus).text);
    if (run->quota_millicpus > 0)
        g_string_append_printf(text, ", %.0f%% of the cgroup's quota of %g CPUs",
                               100 * busy / quota_cpus(run), quota_cpus(run));
    remark(remarks, REMARK_CLOCKS, NOTE_INFO, "%s.", text->str);
}

static void describe_pressure(GArray *remarks, const struct profile_run *run)
{
    if (run->stolen_ns > 0)
        remark(remarks, REMARK_CLOCKS, NOTE_INFO,
               "The hypervisor took at least %s from the target. That is not CPU time, so each "
               "sample counts for less than the timer's period.",
               spell_time((double)run->stolen_ns).text);
    if (run->quota_throttled_ns > 0)
        remark(remarks, REMARK_CLOCKS, NOTE_INFO,
               "The quota throttled the cgroup for %s, summed over its CPUs.",
               spell_time((double)run->quota_throttled_ns).text);
    const struct {
        const char *resource;
        int64_t ns;
    } stalls[] = {
        {"a CPU", run->cpu_stall_ns}, {"I/O", run->io_stall_ns}, {"memory", run->memory_stall_ns}};
    g_autoptr(GString) text = g_string_new(nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(stalls); i++)
        if (of_elapsed(run, stalls[i].ns) >= WORTH_MENTION)
            g_string_append_printf(text, "%s%.0f%% for %s", text->len ? ", " : "",
                                   100 * MIN(of_elapsed(run, stalls[i].ns), 1), stalls[i].resource);
    if (text->len)
        remark(remarks, REMARK_CLOCKS, NOTE_INFO,
               "Pressure, as the part of the elapsed time in which any task in the cgroup stalled: "
               "%s.",
               text->str);
}

/* A wall profile has it for the view, and the other waiting modes for the whole run. */
static double time_in(const struct tree *tree, const struct profile_run *run, size_t state)
{
    return tree->profile->mode == MODE_WALL ? (double)tree->states[state].weight
                                            : (double)MAX(run->state_ns[state], 0);
}

static bool is_crowded(const struct profile_run *run, double runnable, double running)
{
    return runnable > 0 && runnable >= NOISE_HITS * (double)run->period &&
           runnable >= HELD_BACK * (double)run->wall_ns &&
           runnable > CROWDED * (runnable + running);
}

static char *spell_verdict(const struct tree *tree, const struct profile_run *run)
{
    const double busy = busy_cores(run);
    const bool sees_waits = mode_waits(tree->profile->mode);
    if (of_elapsed(run, run->quota_throttled_ns) >= HELD_BACK)
        return g_strdup("held back by the cgroup's CPU quota; raise it, or use less CPU");
    const double runnable = time_in(tree, run, STATE_RUNNABLE);
    const double running = time_in(tree, run, STATE_RUNNING);
    if (is_crowded(run, runnable, running))
        return g_strdup_printf("oversubscribed; threads waited %s for a CPU, and ran for %s",
                               spell_time(runnable).text, spell_time(running).text);
    if (busy >= PARALLEL)
        return g_strdup_printf("parallel, with %.1f cores busy on average%s", busy,
                               run->allowed_cpus > 0 &&
                                       busy >= SATURATED * (double)run->allowed_cpus
                                   ? ", which is all that it may use"
                                   : "");
    if (busy >= CPU_BOUND)
        return g_strdup("CPU-bound, with about one core busy");
    const char *how = busy < MOSTLY_WAITING ? "mostly" : "partly";
    /* Pressure is a mean over the busy CPUs, so it can be far below one thread's wait for one. */
    const bool contended =
        !sees_waits && busy >= CROWDED && of_elapsed(run, run->cpu_stall_ns) >= CROWDED;
    const char *why = contended ? ", perhaps for a CPU" : "";
    const int decimals = busy < 0.095;
    if (sees_waits || tree->profile->mode == MODE_ALLOC || *tree->profile->event)
        return g_strdup_printf("%s waiting%s; CPU time is %.*f%% of elapsed time", how, why,
                               decimals, 100 * busy);
    return g_strdup_printf("%s waiting%s; the profile explains %.*f%% of elapsed time; try -m wall",
                           how, why, decimals, 100 * busy);
}

void describe_clocks(GArray *remarks, const struct tree *tree, const struct profile_run *run)
{
    if (run->wall_ns <= 0)
        return;
    if (!run_has_clocks(run)) {
        remark(remarks, REMARK_CLOCKS, NOTE_INFO, "Elapsed %s; user and system time are not known.",
               spell_time((double)run->wall_ns).text);
        return;
    }
    describe_times(remarks, run);
    describe_pressure(remarks, run);
    g_autofree char *verdict = spell_verdict(tree, run);
    remark(remarks, REMARK_VERDICT, NOTE_INFO, "Verdict: %s.", verdict);
}
