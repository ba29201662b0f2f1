/* Puts a profile's data into the page. */
#include "tables.h"

#include <errbar/html.h>

#include <errno.h>

#define DATA_MARK "@DATA@"

static const unsigned char page[] = {
#embed "inlined.html" suffix(, 0)
};

/* In a script element only '<' can begin markup, and in JSON it occurs only inside strings. */
static void write_page(json_object *data, FILE *file)
{
    const char *start = (const char *)page, *mark = strstr(start, DATA_MARK);
    fwrite(start, 1, (size_t)(mark - start), file);
    for (const char *text = json_object_to_json_string_ext(data, JSON_C_TO_STRING_NOSLASHESCAPE);
         *text;) {
        const size_t plain = strcspn(text, "<");
        fwrite(text, 1, plain, file);
        for (text += plain; *text == '<'; text++)
            fputs("\\u003c", file);
    }
    fputs(mark + strlen(DATA_MARK), file);
    json_object_put(data);
}

/* The page inverts, and hides small frames, by itself. It needs the tree from before both. */
static struct tree *upright_tree(const struct tree *tree, GError **error)
{
    struct view view = tree->view;
    view.invert = view.callers_of != nullptr;
    view.min_share = 0;
    return tree_create(tree->profile, &view, error);
}

static const char *unit_of(const struct profile *profile)
{
    if (profile->mode == MODE_ALLOC)
        return "bytes";
    if (*profile->event)
        return profile->event;
    return measures_time(profile) ? "ns" : "samples";
}

/* The PageData of model.js, as far as a profile and a diff share it. */
static json_object *begin_data(const struct tree *tree)
{
    json_object *data = json_object_new_object();
    put_text(data, "quantity", quantity_name(tree->profile));
    put_text(data, "unit", unit_of(tree->profile));
    put_number(data, "minShare", tree->view.min_share);
    put_flag(data, "inverted", view_is_inverted(&tree->view));
    json_object *states = put_array(data, "states");
    for (size_t state = 0; state < STATE_COUNT; state++)
        json_object_array_add(states, json_object_new_string(thread_state_names[state]));
    return data;
}

static void add_figure(json_object *figures, const char *label, struct spelled value)
{
    json_object *figure = append_object(figures);
    put_text(figure, "label", label);
    put_text(figure, "value", value.text);
}

static void add_figures(json_object *figures, const struct tree *tree)
{
    const struct profile_run run = combine_runs(tree->profile);
    if (run.wall_ns > 0)
        add_figure(figures, "Elapsed", spell_time((double)run.wall_ns));
    if (run_has_clocks(&run)) {
        add_figure(figures, "User", spell_time((double)run.user_ns));
        add_figure(figures, "System", spell_time((double)run.system_ns));
    }
    if (tree->profile->mode == MODE_ALLOC)
        add_figure(figures, tree->view.live ? "Never freed" : "Allocated",
                   spell_weight(tree->profile, tree->total.weight));
    add_figure(figures, "Samples", spell_count(tree->total.hits));
}

/* What changes how the graph must be read is always in sight, and the rest is a click away. */
static void add_remarks(json_object *data, const struct tree *tree)
{
    const bool narrowed = tree_is_narrowed(tree);
    json_object *in_sight = put_array(data, "remarks"), *notes = put_array(data, "notes");
    g_autoptr(GArray) remarks = describe_tree(tree);
    for (guint i = 0; i < remarks->len; i++) {
        const struct remark *said = &g_array_index(remarks, struct remark, i);
        const bool prominent = said->level == NOTE_WARNING || said->topic == REMARK_VERDICT ||
                               (said->topic == REMARK_SCOPE && narrowed);
        json_object *remark = append_object(prominent ? in_sight : notes);
        put_text(remark, "text", said->text);
        put_flag(remark, "warning", said->level == NOTE_WARNING);
    }
}

bool html_write(const struct tree *tree, const struct format_options *, FILE *file, GError **error)
{
    const bool reshaped = view_is_inverted(&tree->view) || tree->view.min_share > 0;
    g_autoptr(Tree) upright = reshaped ? upright_tree(tree, error) : nullptr;
    if (reshaped && !upright)
        return false;
    json_object *data = begin_data(tree);
    add_figures(put_array(data, "figures"), tree);
    add_remarks(data, tree);
    json_object_array_add(put_array(data, "profiles"), tables_json(upright ?: tree));
    write_page(data, file);
    return true;
}

static void put_change(json_object *row, const struct change *change, const double amount[SIDES])
{
    put_number(row, "before", amount[BEFORE]);
    put_number(row, "after", amount[AFTER]);
    put_number(row, "delta", change->delta);
    put_number(row, "lo", change->lo);
    put_number(row, "hi", change->hi);
    put_flag(row, "significant", change->significant);
}

/* The DiffData of changes.js. */
static void put_diff(json_object *data, const struct diff *diff, const char *report)
{
    put_text(data, "report", report);
    put_flag(data, "betweenRuns", diff->between_runs);
    put_flag(data, "perOperation", diff->options.ops[BEFORE] > 0);
    put_change(put_object(data, "total"), &diff->total, diff->amount);
    put_change(put_object(data, "common"), &diff->common, diff->amount);
    json_object *functions = put_array(data, "functions");
    for (uint32_t i = 0; i < diff->function_count; i++) {
        json_object *row = append_object(functions);
        put_text(row, "name", diff->functions[i].name);
        put_change(row, &diff->functions[i].change, diff->functions[i].amount);
    }
}

bool diff_html_write(FILE *file, const void *result, GError **error)
{
    const struct diff *diff = result;
    g_autofree char *report = nullptr;
    size_t size;
    FILE *text = open_memstream(&report, &size);
    if (!text)
        return fail_errno(error, errno, "cannot write the page");
    const bool described = diff_text_write(text, diff, error);
    fclose(text);
    if (!described)
        return false;

    json_object *data = begin_data(diff->trees[BEFORE]);
    if (diff->in_samples)
        put_text(data, "unit", "samples");
    put_diff(put_object(data, "diff"), diff, report);
    json_object *profiles = put_array(data, "profiles");
    for (enum side side = BEFORE; side < SIDES; side++)
        json_object_array_add(profiles, tables_json(diff->trees[side]));
    write_page(data, file);
    return true;
}
