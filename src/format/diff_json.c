#include "answer_json.h"

#include <math.h>

static const char *const side_names[SIDES] = {"before", "after"};

static void put_change(json_object *object, const struct change *change)
{
    put_number(object, "delta", change->delta);
    put_number(object, "lo", change->lo);
    put_number(object, "hi", change->hi);
    put_flag(object, "significant", change->significant);
}

static void put_function(json_object *object, const struct function_change *function)
{
    put_text(object, "name", function->name);
    put_change(object, &function->change);
    for (enum side side = BEFORE; side < SIDES; side++)
        put_number(object, side_names[side], function->amount[side]);
    put_flag(object, "doubtful", function->doubtful);
    json_object *callers = put_array(object, "callers");
    for (const char *const *caller = function->callers; *caller; caller++)
        json_object_array_add(callers, json_object_new_string(*caller));
}

static void put_side(json_object *object, const struct diff *diff, enum side side)
{
    const double ops = diff->options.ops[side];
    const double cpu_s = diff->clocks.known ? diff->clocks.cpu.ns[side] / 1e9 : NAN;
    put_count(object, "runs", diff->runs[side]);
    put_count(object, "samples", diff->trees[side]->total.hits);
    put_number(object, "amount", diff->amount[side]);
    put_number(object, "wall_s", diff->clocks.known ? diff->clocks.elapsed.ns[side] / 1e9 : NAN);
    put_number(object, "cpu_s", cpu_s);
    put_number(object, "ops", ops > 0 ? ops : NAN);
    put_number(object, "amount_per_op", ops > 0 ? diff->amount[side] / ops : NAN);
    put_number(object, "cpu_s_per_op", ops > 0 ? cpu_s / ops : NAN);
}

static void put_clocks(json_object *root, const struct clocks_change *clocks)
{
    static const char *const trends[] = {"less", "same", "more"};
    if (!clocks->known) {
        json_object_object_add(root, "clocks", nullptr);
        return;
    }
    json_object *object = put_object(root, "clocks");
    put_change(put_object(object, "elapsed"), &clocks->elapsed.change);
    put_change(put_object(object, "cpu"), &clocks->cpu.change);
    put_text(object, "work", trends[clocks->work + 1]);
    put_text(object, "waiting", trends[clocks->waiting + 1]);
    put_text(object, "parallelism", trends[clocks->parallelism + 1]);
}

static const char *unit_name(const struct diff *diff)
{
    const struct profile *profile = diff->trees[BEFORE]->profile;
    if (diff->in_samples)
        return "samples";
    if (*profile->event)
        return profile->event;
    return profile->mode == MODE_ALLOC ? "bytes" : "nanoseconds";
}

bool diff_json_write(FILE *file, const void *result, GError **)
{
    const struct diff *diff = result;
    json_object *root = answer_create();
    put_text(root, "mode", profile_mode_names[diff->trees[BEFORE]->profile->mode]);
    put_text(root, "unit", unit_name(diff));
    put_flag(root, "narrowed",
             tree_is_narrowed(diff->trees[BEFORE]) || tree_is_narrowed(diff->trees[AFTER]));
    put_flag(root, "changed", diff_found_change(diff));
    put_flag(root, "between_runs", diff->between_runs);
    put_number(root, "run_noise", diff->between_runs ? diff->run_noise : NAN);
    put_number(root, "added_at_least", diff_added_at_least(diff));
    for (enum side side = BEFORE; side < SIDES; side++)
        put_side(put_object(root, side_names[side]), diff, side);
    put_change(put_object(root, "total"), &diff->total);
    put_change(put_object(root, "common"), &diff->common);
    put_clocks(root, &diff->clocks);

    json_object *changes = put_array(root, "changes");
    for (uint32_t i = 0; i < diff->function_count; i++)
        put_function(append_object(changes), &diff->functions[i]);
    json_object *small = put_object(root, "small");
    put_function(small, &diff->small);
    put_count(small, "functions", diff->small_count);
    return answer_finish(root, file);
}
