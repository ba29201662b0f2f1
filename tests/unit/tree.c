#include "support/profiles.h"
#include "support/reports.h"
#include "support/test.h"

#include <errbar/tree.h>

static const char calls[] = "main;a;b;a;c 10\n"
                            "main;a;c 20\n"
                            "main;d;c 65\n"
                            "main;d;e_[i] 5\n";

static char *viewed(const char *folded, struct view view)
{
    g_autoptr(Profile) profile = profile_from_folded(folded);
    return report_of(profile, "folded", &view, nullptr);
}

static const struct tree_function *row_named(const struct tree *tree, const char *name)
{
    for (uint32_t i = 0; i < tree->functions.count; i++)
        if (g_str_equal(tree->functions.rows[i].name, name))
            return &tree->functions.rows[i];
    ck_abort_msg("no row for %s", name);
    return nullptr;
}

TEST_LOOP(recursion_counts_once_whichever_way_up, 2)
{
    g_autoptr(Profile) profile = profile_from_folded(calls);
    g_autoptr(Tree) tree = tree_create(profile, &(struct view){.invert = _i}, nullptr);
    ck_assert_uint_eq(row_named(tree, "a")->cumulative.hits, 30);
    ck_assert_uint_eq(row_named(tree, "a")->self.hits, 0);
    ck_assert_uint_eq(row_named(tree, "c")->cumulative.hits, 95);
    ck_assert_uint_eq(row_named(tree, "c")->self.hits, 95);
}

TEST(views_reshape_the_tree)
{
    ck_assert_str_eq(viewed(calls, (struct view){.no_inline = true}),
                     "main;a;b;a;c 10\nmain;a;c 20\nmain;d 5\nmain;d;c 65\n");
    ck_assert_str_eq(viewed(calls, (struct view){.invert = true}),
                     "c;a;b;a;main 10\nc;a;main 20\nc;d;main 65\ne;d;main 5\n");
    ck_assert_str_eq(viewed(calls, (struct view){.min_share = 0.15}),
                     "main;a 10\nmain;a;c 20\nmain;d 5\nmain;d;c 65\n");
    ck_assert_str_eq(viewed(calls, (struct view){.callees_of = "a"}), "a;b;a;c 10\na;c 20\n");
    ck_assert_str_eq(viewed(calls, (struct view){.callers_of = "a"}), "a;main 30\n");
    ck_assert_str_eq(viewed(calls, (struct view){.callers_of = "c"}),
                     "c;a;b;a;main 10\nc;a;main 20\nc;d;main 65\n");
    ck_assert_str_eq(viewed("p;[unsampled] 1\np;f 1\np;g 98\n", (struct view){.min_share = 0.1}),
                     "p 1\np;[unsampled] 1\np;g 98\n");
}

TEST(a_function_that_is_both_inlined_and_called_is_one_root)
{
    const char *both = "main;a;f_[i];g 1\nmain;b;f;g 2\nmain;b;f 4\nmain;f_[i] 8\n";
    ck_assert_str_eq(viewed(both, (struct view){.callers_of = "f"}),
                     "f;a;main 1\nf;b;main 6\nf;main 8\n");
    ck_assert_str_eq(viewed(both, (struct view){.callees_of = "f"}), "f 12\nf;g 3\n");
    ck_assert_str_eq(viewed(both, (struct view){.invert = true}),
                     "f;b;main 4\nf;main 8\ng;f;b;main 2\ng;f_[i];a;main 1\n");
}

TEST(focus_and_ignore_change_the_denominator_and_say_so)
{
    g_autoptr(GRegex) focus = g_regex_new("^c$", 0, 0, nullptr),
                      ignore = g_regex_new("b", 0, 0, nullptr);
    const struct view view = {.focus = focus, .ignore = ignore};
    ck_assert_str_eq(viewed(calls, view), "main;a;c 20\nmain;d;c 65\n");
    g_autoptr(Profile) profile = profile_from_folded(calls);
    const char *text = report_of(profile, "text", &view, nullptr);
    assert_contains(text, "Shares are of the 85 samples in view, which are 85.00% of the profile");
    assert_contains(text, "76.47%");
    assert_lacks(text, " e\n");
}

/* Three threads, two of them namesakes, each on its own line of `work` in its own second. */
static struct profile *threads_profile(void)
{
    struct profile *profile = profile_create(MODE_CPU);
    profile_add_run(profile);
    profile->runs.rows[0].slice_ns = NS_PER_S;
    const uint32_t work =
        profile_function(profile, &(struct profile_function){"work", "/src/w.c", .module = NO_ID});
    for (uint8_t i = 0; i < 3; i++) {
        const uint32_t location = profile_add_location(profile, NO_ID, i);
        profile_set_lines(profile, location, &(struct profile_line){work, 10U + i}, 1);
        const struct profile_task task = {"work", i ? "pool" : "ui", 7, 7 + i};
        const struct sample_key key = {profile_stack(profile, NO_ID, location),
                                       profile_task(profile, &task), .slice = i};
        profile_add_sample(profile,
                           &(struct profile_sample){key, .tally = tally_at_period(1U << i, 1)});
    }
    return profile;
}

TEST(threads_lines_and_times)
{
    g_autoptr(Profile) profile = threads_profile();
    g_autoptr(GRegex) pool = g_regex_new("po+l", 0, 0, nullptr),
                      tid = g_regex_new("8", 0, 0, nullptr);
    const struct {
        struct view view;
        const char *folded;
    } cases[] = {
        {{.threads = true}, "work;pool/8;work 2\nwork;pool/9;work 4\nwork;ui;work 1\n"},
        {{.lines = true}, "work;work (w.c:10) 1\nwork;work (w.c:11) 2\nwork;work (w.c:12) 4\n"},
        {{.thread = pool}, "work;work 6\n"},
        {{.thread = tid}, "work;work 2\n"},
        {{.from_ns = NS_PER_S}, "work;work 6\n"},
        {{.from_ns = NS_PER_S / 4, .to_ns = 2 * NS_PER_S}, "work;work 3\n"},
        {{.callers_of = "work"}, "work;work 7\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        ck_assert_str_eq(report_of(profile, "folded", &cases[i].view, nullptr), cases[i].folded);
}

TEST(a_view_that_the_profile_cannot_give_is_refused)
{
    g_autoptr(Profile) profile = profile_from_folded("main;parse_file 1\n");
    g_autoptr(GRegex) any = g_regex_new("x", 0, 0, nullptr);
    const struct {
        struct view view;
        const char *message;
    } cases[] = {{{.live = true}, "-m alloc"},
                 {{.to_ns = 1}, "times of samples"},
                 {{.thread = any}, "thread of each sample"},
                 {{.callers_of = "parse"}, "parse_file"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        ck_assert_ptr_null(tree_create(profile, &cases[i].view, &error));
        assert_contains(error->message, cases[i].message);
    }
}

/* Walks from every sample's leaf to the root, which the tree itself never does. */
static void assert_cumulative_by_brute_force(const struct tree *tree)
{
    g_autofree uint64_t *weights = g_new0(uint64_t, tree->functions.count);
    g_autofree uint32_t *last_sample = g_new0(uint32_t, tree->functions.count);
    for (uint32_t i = 0; i < tree->profile->samples.count; i++) {
        for (uint32_t at = tree->leaf_of_sample[i]; at != NO_ID; at = tree->nodes.rows[at].parent) {
            const uint32_t function = tree->nodes.rows[at].function;
            if (last_sample[function] != i + 1)
                weights[function] += tree->profile->samples.rows[i].tally.weight;
            last_sample[function] = i + 1;
        }
    }
    for (uint32_t i = 0; i < tree->functions.count; i++)
        ck_assert_uint_eq(tree->functions.rows[i].cumulative.weight, weights[i]);
}

TEST_LOOP(counts_sum_and_self_never_exceeds_cumulative, MODE_COUNT)
{
    g_autoptr(GRegex) some = g_regex_new("[13]", 0, 0, nullptr);
    g_autoptr(Profile) profile = random_profile((uint32_t)_i, (enum profile_mode)_i, 150);
    for (unsigned bits = 0; bits < 64; bits++) {
        const struct view view = {bits & 1,
                                  bits & 2,
                                  bits & 4,
                                  bits & 8,
                                  bits & 16 ? some : nullptr,
                                  .min_share = bits & 32 ? 0.05 : 0};
        g_autoptr(Tree) tree = tree_create(profile, &view, nullptr);
        uint64_t by_node = 0, by_root = 0, by_function = 0, by_state = 0;
        bool ordered = true;
        for (uint32_t i = 0; i < tree->nodes.count; i++) {
            const struct tree_node *node = &tree->nodes.rows[i];
            by_node += node->self.weight;
            by_root += node->parent == NO_ID ? node->cumulative.weight : 0;
            ordered &= node->self.weight <= node->cumulative.weight && node->parent + 1 <= i;
        }
        for (uint32_t i = 0; i < tree->functions.count; i++) {
            const struct tree_function *row = &tree->functions.rows[i];
            by_function += row->self.weight;
            ordered &= row->self.weight <= row->cumulative.weight &&
                       row->cumulative.weight <= tree->total.weight;
        }
        for (size_t state = 0; state < STATE_COUNT; state++)
            by_state += tree->states[state].weight;
        const uint64_t total = tree->total.weight;
        ck_assert(ordered && total > 0);
        ck_assert(by_node == total && by_root == total && by_function == total &&
                  by_state == total);
        ck_assert(view.focus || total == tree->before_narrowing.weight);
        if (!view.invert && view.min_share == 0)
            assert_cumulative_by_brute_force(tree);
    }
}
