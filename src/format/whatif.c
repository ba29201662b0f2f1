/* Amdahl's law, as text and JSON. */
#include "answer_json.h"

#include <math.h>

/* Fewer busy cores than this is a program that waits, and more than its inverse a parallel one. */
constexpr double ONE_BUSY_CORE = 0.9;

static struct spelled spell_factor(double factor)
{
    struct spelled result = {"unlimited"};
    if (isfinite(factor))
        snprintf(result.text, sizeof result.text, factor < 1e6 ? "%.2fx" : "%.2gx", factor);
    return result;
}

static void print_speedup(FILE *file, const char *label, const struct speedup *speedup)
{
    fprintf(file, "%-9s %s (95%% interval %s to %s)", label, spell_factor(speedup->value).text,
            spell_factor(speedup->lo).text, spell_factor(speedup->hi).text);
}

static void print_target(FILE *file, const struct whatif_target *target, const char *whole)
{
    const struct estimate *share = &target->cumulative;
    g_autofree char *name = text_clean(target->name);
    fprintf(file, "%s: %s of %s (95%% interval %s to %s)%s, ", name, spell_share(share->share).text,
            whole, spell_share(share->lo).text, spell_share(share->hi).text,
            share->samples < NOISE_HITS ? ", which is noise" : "");
    if (isinf(target->factor))
        fputs("removed\n", file);
    else
        fprintf(file, "made %gx as fast\n", target->factor);
    if (target->credited.share < share->share)
        fprintf(file, "  %s is left after what another name already covers\n",
                spell_share(target->credited.share).text);
}

static void print_elapsed(FILE *file, const struct whatif *whatif)
{
    const double cores = whatif->busy_cores;
    if (cores == 0) {
        fputs("Elapsed time is not known here; it gains less if the program waits.\n", file);
    } else if (cores > 1 / ONE_BUSY_CORE) {
        fprintf(file,
                "The program kept %.1f cores busy. Elapsed time gains as much only if the saving\n"
                "is spread over its threads as the work is.\n",
                cores);
    } else {
        print_speedup(file, "Elapsed:", &whatif->elapsed);
        fprintf(file, ", as the program %s on the CPU for %.0f%% of it\n",
                cores < 0.5 ? "mostly waits: it was" : "was", 100 * fmin(cores, 1));
        if (cores < ONE_BUSY_CORE)
            fputs("To see the waiting, record with -m wall.\n", file);
    }
}

bool whatif_text_write(FILE *file, const void *result, GError **)
{
    const struct whatif *whatif = result;
    const struct profile *profile = whatif->tree->profile;
    const bool narrowed = tree_is_narrowed(whatif->tree);
    write_narrowing(whatif->tree, "", file);
    for (size_t i = 0; i < whatif->target_count; i++)
        print_target(file, &whatif->targets[i], narrowed ? "that part" : "the profile");
    fputc('\n', file);
    print_speedup(file, "Speedup:", &whatif->speedup);
    fprintf(file, " in %s%s\n", narrowed ? "that part's " : "", quantity_name(profile));
    print_speedup(file, "Ceiling:", &whatif->ceiling);
    fprintf(file, ", with %s gone entirely\n", whatif->target_count > 1 ? "these" : "it");

    if (profile->mode == MODE_CPU && !*profile->event)
        print_elapsed(file, whatif);
    else if (profile->mode == MODE_WALL && whatif->tree->view.thread)
        fputs("If several threads are in view, their times are added up.\n", file);
    else if (profile->mode == MODE_WALL)
        fputs("Threads' times are added up. For elapsed time, choose the thread that the\n"
              "others wait for with --thread.\n",
              file);
    if (whatif->unsampled >= 0.01)
        fprintf(file,
                "The intervals allow for the %s that is [unsampled] and could lie anywhere.\n",
                spell_share(whatif->unsampled).text);
    return true;
}

static void put_speedup(json_object *object, const struct speedup *speedup)
{
    put_number(object, "speedup", speedup->value);
    put_number(object, "lo", speedup->lo);
    put_number(object, "hi", speedup->hi);
}

static void put_estimate(json_object *object, const struct estimate *estimate)
{
    put_count(object, "samples", estimate->samples);
    put_number(object, "share", estimate->share);
    put_number(object, "se", estimate->se);
    put_number(object, "lo", estimate->lo);
    put_number(object, "hi", estimate->hi);
}

bool whatif_json_write(FILE *file, const void *result, GError **)
{
    const struct whatif *whatif = result;
    json_object *root = answer_create();
    put_text(root, "mode", profile_mode_names[whatif->tree->profile->mode]);
    put_flag(root, "narrowed", tree_is_narrowed(whatif->tree));
    put_speedup(root, &whatif->speedup);
    put_number(root, "ceiling", whatif->ceiling.value);
    put_number(root, "ceiling_lo", whatif->ceiling.lo);
    put_number(root, "ceiling_hi", whatif->ceiling.hi);
    put_estimate(put_object(root, "covered"), &whatif->covered);
    put_number(root, "unsampled_share", whatif->unsampled);
    put_number(root, "busy_cores", whatif->busy_cores > 0 ? whatif->busy_cores : NAN);
    if (whatif->busy_cores > 0)
        put_speedup(put_object(root, "elapsed"), &whatif->elapsed);
    else
        json_object_object_add(root, "elapsed", nullptr);

    json_object *targets = put_array(root, "targets");
    for (size_t i = 0; i < whatif->target_count; i++) {
        json_object *target = append_object(targets);
        g_autofree char *name = text_clean(whatif->targets[i].name);
        put_text(target, "name", name);
        put_number(target, "factor", whatif->targets[i].factor);
        put_estimate(put_object(target, "cumulative"), &whatif->targets[i].cumulative);
        put_estimate(put_object(target, "credited"), &whatif->targets[i].credited);
    }
    return answer_finish(root, file);
}
