/* What a number of samples can tell about a share. */
#include "answer_json.h"

#include <math.h>

/* What a recording would report if it came out as expected. */
static struct estimate expected(const struct plan *plan)
{
    const uint64_t hits = (uint64_t)llround(plan->share * (double)plan->samples);
    const struct tally part = tally_at_period(hits, 1), whole = tally_at_period(plan->samples, 1);
    struct estimate estimate = estimate_share(&part, &whole);
    estimate.se = sqrt(plan->share * (1 - plan->share) / (double)plan->samples);
    return estimate;
}

bool plan_text_write(FILE *file, const void *result, GError **)
{
    const struct plan *plan = result;
    const struct estimate estimate = expected(plan);
    fprintf(file, "%" G_GUINT64_FORMAT " samples: %.*f s of CPU time at %g Hz\n", plan->samples,
            (double)plan->samples < plan->hertz / 10 ? 4 : 2, (double)plan->samples / plan->hertz,
            plan->hertz);
    fprintf(file, "A share of %g%%%s then reads ± %s points (one standard error),\n",
            100 * plan->share, plan->worst_case ? ", the worst case," : "",
            spell_error(estimate.se).text);
    fprintf(file, "a relative error of %s%%. Its 95%% interval is %s to %s.\n",
            spell_error(estimate.se / plan->share).text, spell_share(estimate.lo).text,
            spell_share(estimate.hi).text);
    if (estimate.samples < NOISE_HITS)
        fprintf(file, "That is %s hit%s, which is noise: %d hits need %.0f samples.\n",
                spell_count(estimate.samples).text, estimate.samples == 1 ? "" : "s", NOISE_HITS,
                ceil(NOISE_HITS / plan->share));
    return true;
}

bool plan_json_write(FILE *file, const void *result, GError **)
{
    const struct plan *plan = result;
    const struct estimate estimate = expected(plan);
    json_object *root = answer_create();
    put_count(root, "samples", plan->samples);
    put_number(root, "seconds", (double)plan->samples / plan->hertz);
    put_number(root, "hertz", plan->hertz);
    put_number(root, "share", plan->share);
    put_number(root, "se", estimate.se);
    put_number(root, "relative_error", estimate.se / plan->share);
    put_number(root, "lo", estimate.lo);
    put_number(root, "hi", estimate.hi);
    put_count(root, "hits", estimate.samples);
    put_flag(root, "noisy", estimate.samples < NOISE_HITS);
    return answer_finish(root, file);
}
