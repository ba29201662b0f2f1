/* A diff for a person: the whole program first, then the functions, then what it cannot know. */
#include <errbar/answers.h>

#include <math.h>

/* How many functions are listed although they did not clearly change. */
constexpr int UNCHANGED_ROWS = 5;

static struct spelled spell_amount(const struct diff *diff, double amount)
{
    const struct profile *profile = diff->trees[BEFORE]->profile;
    struct spelled result;
    if (!diff->in_samples && (amount >= 100 || !*profile->event))
        return spell_weight(profile, (uint64_t)fmin(round(amount), 0x1p63));
    if (amount >= 100)
        return spell_count((uint64_t)fmin(round(amount), 0x1p63));
    snprintf(result.text, sizeof result.text, "%.3g", amount);
    return result;
}

static void print_change(FILE *file, const struct change *change, bool with_interval)
{
    char interval[64] = "";
    if (with_interval)
        snprintf(interval, sizeof interval, "%+.1f%% to %+.1f%%", 100 * change->lo,
                 100 * change->hi);
    fprintf(file, "%+7.1f%%  %-20s", 100 * change->delta, interval);
}

/* printf pads by bytes, and "µs" has more of them than columns. */
static void print_pair(FILE *file, struct spelled before, struct spelled after)
{
    for (const char *const *text = (const char *[]){before.text, after.text, nullptr}; *text;
         text++)
        fprintf(file, "%*s ", 10 + (int)strlen(*text) - (int)g_utf8_strlen(*text, -1), *text);
}

static void print_heading(FILE *file, const char *last)
{
    fprintf(file, "%10s %10s %8s  %-20s %s\n", "before", "after", "change", "95% interval", last);
}

static void print_clock(FILE *file, const struct diff *diff, const char *name,
                        const struct clock_change *clock)
{
    const bool by_op = diff->options.ops[BEFORE] > 0;
    print_pair(file, spell_time(clock->ns[BEFORE] / (by_op ? diff->options.ops[BEFORE] : 1)),
               spell_time(clock->ns[AFTER] / (by_op ? diff->options.ops[AFTER] : 1)));
    print_change(file, &clock->change, diff->between_runs);
    fprintf(file, " %s\n", name);
}

static void print_amounts(FILE *file, const struct diff *diff, const double amount[SIDES])
{
    const double *ops = diff->options.ops;
    print_pair(file, spell_amount(diff, amount[BEFORE] / (ops[BEFORE] > 0 ? ops[BEFORE] : 1)),
               spell_amount(diff, amount[AFTER] / (ops[AFTER] > 0 ? ops[AFTER] : 1)));
}

static void print_reading(FILE *file, const struct clocks_change *clocks)
{
    const int trends[] = {clocks->work, clocks->waiting, clocks->parallelism};
    static const char *const names[] = {"work", "waiting", "parallelism"};
    const char *lead = "The clocks show ";
    for (size_t i = 0; i < G_N_ELEMENTS(trends); i++) {
        if (trends[i]) {
            fprintf(file, "%s%s %s", lead, trends[i] > 0 ? "more" : "less", names[i]);
            lead = " and ";
        }
    }
    fputs(*lead == ' ' ? ".\n" : "The clocks show no clear change.\n", file);
}

static void print_whole(FILE *file, const struct diff *diff)
{
    const struct profile *profile = diff->trees[BEFORE]->profile;
    for (enum side side = BEFORE; side < SIDES; side++) {
        fprintf(file, "%s %s run%s, %s samples\n",
                side == BEFORE ? "Before:" : "After: ", spell_count(diff->runs[side]).text,
                diff->runs[side] == 1 ? "" : "s", spell_count(diff->trees[side]->total.hits).text);
        write_narrowing(diff->trees[side], "        ", file);
    }
    fputc('\n', file);
    print_heading(file, diff->options.ops[BEFORE] > 0 ? "per operation" : "per run");
    print_amounts(file, diff, diff->amount);
    print_change(file, &diff->total, true);
    fprintf(file, " %s in the profile\n", diff->in_samples ? "counts" : quantity_name(profile));
    if (diff->clocks.known) {
        print_clock(file, diff, "user and system time", &diff->clocks.cpu);
        print_clock(file, diff, "elapsed time", &diff->clocks.elapsed);
        print_reading(file, &diff->clocks);
    }
    if (diff->common.significant)
        fprintf(file,
                "\nEverything at once changed by %+.1f%% (%+.1f%% to %+.1f%%), as on a %s machine\n"
                "or with %s input. The changes below leave that out.\n",
                100 * diff->common.delta, 100 * diff->common.lo, 100 * diff->common.hi,
                diff->common.delta > 0 ? "busier" : "quieter",
                diff->common.delta > 0 ? "more" : "less");
}

static const char *verdict(const struct diff *diff, const struct function_change *function)
{
    const struct profile *profile = diff->trees[BEFORE]->profile;
    const bool timed = profile->mode != MODE_ALLOC && !*profile->event;
    if (!function->change.significant)
        return function->doubtful ? "unsure" : "";
    if (function->change.delta > 0)
        return function->amount[BEFORE] == 0 ? "new" : timed ? "slower" : "more";
    return function->amount[AFTER] == 0 ? "gone" : timed ? "faster" : "less";
}

static void print_function(FILE *file, const struct diff *diff,
                           const struct function_change *function)
{
    print_amounts(file, diff, function->amount);
    print_change(file, &function->change, true);
    fprintf(file, " %-6s  %s", verdict(diff, function), function->name);
    for (const char *const *caller = function->callers; *caller; caller++)
        fprintf(file, " < %s", *caller);
    fputc('\n', file);
}

static bool stands_out(const struct function_change *function)
{
    return function->change.significant || function->doubtful;
}

static void print_functions(FILE *file, const struct diff *diff)
{
    uint32_t changed = 0, unchanged = 0;
    for (uint32_t i = 0; i < diff->function_count; i++)
        changed += diff->functions[i].change.significant;
    if (changed)
        fprintf(file, "\n%u function%s changed by more than the noise, of %u compared.\n", changed,
                changed > 1 ? "s" : "", diff->function_count);
    else
        fprintf(file, "\nNo function changed by more than the noise, of %u compared.\n",
                diff->function_count);
    print_heading(file, "        function < callers");
    for (uint32_t i = 0; i < diff->function_count; i++)
        if (stands_out(&diff->functions[i]) || unchanged++ < UNCHANGED_ROWS)
            print_function(file, diff, &diff->functions[i]);
    if (diff->small_count)
        print_function(file, diff, &diff->small);
    fputs("\nA function's change is in its self cost, as a share of the total before.\n"
          "The intervals allow for the number of functions compared.\n",
          file);
}

static void print_limits(FILE *file, const struct diff *diff)
{
    if (diff->between_runs)
        fprintf(file, "They include the variation between runs: %.1f%% for a usual function.\n",
                100 * diff->run_noise);
    else
        fputs("With one run a side, only the sampling noise is known, not the variation\n"
              "between runs. Record with --repeat 5, or give several files a side.\n",
              file);
    if (diff->unseen[BEFORE] + diff->unseen[AFTER] > 0)
        fprintf(
            file,
            "They are widened by [unsampled] time, which could lie in any function: %.1f points\n"
            "down and %.1f up. A function is 'unsure' if only that hides its change.\n",
            100 * diff->unseen[BEFORE], 100 * diff->unseen[AFTER]);
    if (diff->in_samples && !diff->between_runs)
        fprintf(
            file,
            "Folded stacks do not tell their period, which errbar draws anew for each run, so\n"
            "up to %.0f%% of a change in everything may be only that. A .pb.gz file tells it.\n",
            100 * expm1(2 * PERIOD_SPREAD));
}

bool diff_text_write(FILE *file, const void *result, GError **)
{
    print_whole(file, result);
    print_functions(file, result);
    print_limits(file, result);
    return true;
}
