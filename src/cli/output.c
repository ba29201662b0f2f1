/* Writing a profile to each of its destinations. */
#include "output.h"
#include "destination.h"
#include "load.h"

#include <fcntl.h>
#include <unistd.h>

enum { USUAL_COLUMNS = 80, FEWEST_COLUMNS = 40 };

/* One destination, and what goes there. */
struct job {
    const char *path;
    struct destination_kind kind;
    const struct format *format;
    struct format_options options;
    const struct tree *tree;
};

static size_t destination_count(const struct output *output)
{
    return MAX(output->paths->len, 1);
}

static const char *destination_path(const struct output *output, size_t i)
{
    return output->paths->len ? output->paths->pdata[i] : STDOUT_PATH;
}

/* -f decides for a single file. Among several, it decides for those whose ending does not. */
static const struct format *named_format(const struct output *output, const char *path)
{
    const struct format *by_ending = format_of_path(path);
    const bool overridden =
        output->format && (!by_ending || destination_count(output) == 1 ||
                           g_str_equal(by_ending->ending, output->format->ending));
    return overridden ? output->format : by_ending;
}

static bool refuse_ending(const char *path, GError **error)
{
    g_autoptr(GString) endings = g_string_new(nullptr);
    for (const struct format *format = formats; format->name; format++)
        if (format_of_path(format->ending) == format)
            g_string_append_printf(endings, " %s", format->ending);
    return fail(error, "cannot tell the format of %s: add -f FORMAT, or end its name in one of%s",
                path, endings->str);
}

static struct format_options options_for(const struct output *output,
                                         const struct destination_kind *kind)
{
    guint64 columns = kind->columns ?: kind->terminal ? USUAL_COLUMNS : 0;
    if (kind->stream)
        g_ascii_string_to_unsigned(g_getenv("COLUMNS") ?: "", 10, 1, G_MAXUINT16, &columns,
                                   nullptr);
    return (struct format_options){
        .bounds = output->bounds,
        .colour = kind->terminal && !*(g_getenv("NO_COLOR") ?: "") &&
                  g_strcmp0(g_getenv("TERM"), "dumb") != 0,
        .width = columns ? (unsigned)MAX(columns, FEWEST_COLUMNS) : 0,
        .brief = kind->terminal,
        .rows = output->rows,
        .source = output->source,
        .source_folders = output->symbols.folders,
    };
}

static bool plan_job(const struct output *output, size_t i, struct job *job, GError **error)
{
    *job = (struct job){.path = destination_path(output, i)};
    if (!destination_check(job->path, &job->kind, error))
        return false;
    job->options = options_for(output, &job->kind);
    job->format = named_format(output, job->path);
    if (!job->format && !job->kind.stream)
        return refuse_ending(job->path, error);
    if (!job->format)
        job->format = format_named(
            (job->kind.terminal && !output->bounds) || output->source ? "text" : "folded");
    if (job->format->binary && job->kind.terminal)
        return fail(error, "-f %s is not for a terminal; add -o FILE", job->format->name);
    if (output->source && job->format != format_named("text"))
        return fail(error, "--source writes text, not %s", job->format->name);
    return true;
}

bool output_check(const struct output *output, GError **error)
{
    struct job job;
    for (size_t i = 0; i < destination_count(output); i++)
        if (!plan_job(output, i, &job, error))
            return false;
    return true;
}

bool output_is_piped(const struct output *output)
{
    return !output->paths->len && !isatty(STDOUT_FILENO);
}

struct output_needs output_needs(const struct output *output)
{
    const struct view *view = &output->view;
    /* What only goes to a terminal is also kept as a saved profile. */
    const bool kept = !output->paths->len && isatty(STDOUT_FILENO);
    struct output_needs needs = {.lines = kept || view->lines,
                                 .origins = kept || view->threads || view->thread ||
                                            view->from_ns || view->to_ns};
    for (size_t i = 0; i < destination_count(output); i++) {
        const struct format *format = named_format(output, destination_path(output, i));
        needs.lines |= format && format->needs_lines;
        needs.origins |= format && format->needs_origins;
    }
    return needs;
}

static bool write_job(FILE *file, const void *context, GError **error)
{
    const struct job *job = context;
    return job->format->write(job->tree, &job->options, file, error);
}

/* Its reader then sees the end, though errbar may go on waiting for a command. */
static void close_stdout(void)
{
    scoped_fd int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(null, STDOUT_FILENO);
}

static void keep(const struct output *output, const struct profile *profile, bool rescued)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *path = last_profile_path();
    const bool kept = keep_last_profile(profile, &error);
    g_autofree char *text =
        kept ? g_strdup_printf("the profile is kept in %s; 'errbar report' opens it", path)
             : g_strdup_printf("the profile is not kept: %s", error->message);
    if (rescued || !kept || !output->quiet)
        say_note(rescued || !kept ? NOTE_WARNING : NOTE_INFO, text);
}

static bool write_summary(FILE *file, const void *context, GError **)
{
    const struct job *job = context;
    summary_write(job->tree, &job->options, file);
    return true;
}

static void summarize(const struct output *output, const struct tree *tree)
{
    struct job job = {.path = STDERR_PATH, .tree = tree};
    if (!destination_check(job.path, &job.kind, nullptr))
        return;
    job.options = options_for(output, &job.kind);
    job.options.brief = true;
    destination_write(job.path, write_summary, &job, nullptr);
}

void output_warn(const struct tree *tree)
{
    g_autoptr(GArray) remarks = describe_tree(tree);
    for (guint i = 0; i < remarks->len; i++) {
        const struct remark *said = &g_array_index(remarks, struct remark, i);
        if (said->level == NOTE_WARNING)
            say_note(said->level, said->text);
    }
}

static bool do_job(const struct output *output, size_t i, const struct tree *tree, struct job *job,
                   GError **error)
{
    const bool planned = plan_job(output, i, job, error);
    job->tree = tree;
    return planned && destination_write(job->path, write_job, job, error);
}

bool output_write_one(const struct output *output, size_t i, const struct tree *tree,
                      GError **error)
{
    return do_job(output, i, tree, &(struct job){}, error);
}

struct outcome {
    GError *failure;    /* the first; later ones have been printed */
    bool only_terminal; /* nothing was saved */
    bool described;     /* the remarks went to a terminal */
};

static void write_destination(const struct output *output, size_t i, const struct tree *tree,
                              struct outcome *outcome)
{
    struct job job;
    g_autoptr(GError) error = nullptr;
    if (do_job(output, i, tree, &job, &error))
        outcome->described |= job.kind.terminal && g_str_equal(job.format->ending, ".txt");
    else if (outcome->failure)
        say_failure(error);
    else
        outcome->failure = g_steal_pointer(&error);
    outcome->only_terminal &= job.kind.terminal;
}

bool output_write(const struct output *output, const struct profile *profile, bool fresh,
                  GError **error)
{
    struct outcome outcome = {.only_terminal = !output->secondary};
    g_autoptr(Tree) tree = tree_create(profile, &output->view, &outcome.failure);
    for (size_t i = 0; tree && i < destination_count(output); i++)
        write_destination(output, i, tree, &outcome);
    if (output_is_piped(output))
        close_stdout();
    if (tree && !outcome.described) {
        if (fresh && !output->quiet)
            summarize(output, tree);
        else if (fresh || !tree->total.weight)
            output_warn(tree);
    }
    if (fresh && profile->samples.count && (outcome.failure || outcome.only_terminal))
        keep(output, profile, outcome.failure != nullptr);
    if (outcome.failure)
        g_propagate_error(error, outcome.failure);
    return !outcome.failure;
}
