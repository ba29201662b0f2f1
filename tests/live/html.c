/* The page, in a real browser. tests/fixtures/page/drive.js holds the steps and their checks. */
#include "support/profiles.h"
#include "support/test.h"

#include <unistd.h>

/* `reports` is a command that prints, each with a comma after it, the JSON to compare with. */
static void drive(const char *scene, const char *reports)
{
    need_program("chromium");
    run_ok("{ echo '<script>'; cat $FIXTURES/page/drive.js; echo 'drive(\"%s\", ['; "
           "{ %s; } | sed 's/</\\\\u003c/g'; echo '])</script>'; } >>page.html",
           scene, reports);
    const char *shown =
        run_ok("HOME=$PWD chromium --headless --disable-gpu --disable-quic --no-first-run "
               "--disable-background-networking --disable-component-update --disable-sync "
               "--host-resolver-rules='MAP * ~NOTFOUND' --disable-dev-shm-usage %s "
               "--user-data-dir=browser --force-prefers-reduced-motion --window-size=1400,900 "
               "--dump-dom file://$PWD/page.html | tail -c 2000",
               geteuid() == 0 ? "--no-sandbox" : "");
    assert_contains(shown, "outcome: passed");
}

/* Writes the page, and returns a command that prints the reports of the same profile. */
static char *write_page(enum profile_mode mode, const char *options, const char *views)
{
    g_autoptr(Profile) profile = random_profile(3, mode, 1000);
    /* Runs may differ in their slices. */
    profile->runs.rows[1].slice_ns /= 2;
    const char *report = format("errbar report %s %s", save_profile(profile, "saved"), options);
    run_ok("%s -o page.html", report);
    return format("for view in %s; do %s -f json $view && echo , || exit; done", views, report);
}

TEST(filtered_and_inverted_views_agree_with_the_json_report)
{
    drive("wall", write_page(MODE_WALL, "",
                             "'' --invert --thread=r.1 '--thread=r.1 --from=160ms --to=400ms'"));
}

TEST(callers_callees_and_live_bytes_agree_with_the_json_report)
{
    drive("alloc",
          write_page(MODE_ALLOC, "--no-inline", "'' --callers=parse --callees=parse --live"));
}

TEST(a_diff_colours_only_significant_changes)
{
    write_file("before", "main;a 3001\nmain;b 3002\nmain;c 2003\nmain;d 1004\nmain;e 905\n");
    write_file("after", "main;a 3031\nmain;b 2962\nmain;c 2023\nmain;d 1904\nmain;e 885\n");
    run_ok("errbar diff before after -o page.html");
    drive("diff", "errbar diff before after -f json");
}

TEST(names_cannot_end_the_data_and_nothing_is_fetched)
{
    write_file("plain", "main;work 7\n");
    write_file("markup", "main;</script><img/src=x><!--<script>@DATA@ 7\n");
    ck_assert_str_eq(run_ok("errbar report markup -f html | tr -cd '<'"),
                     run_ok("errbar report plain -f html | tr -cd '<'"));
    ck_assert_int_eq(run("errbar report plain -f html | grep -E 'src=|href=|url\\('").status, 1);
}

TEST(a_narrowed_page_holds_no_other_names)
{
    write_file("in", "kept;[truncated];work 7\nhidden_process;[truncated];hidden_function 7\n");
    const char *page = run_ok("errbar report in --focus work -f html");
    assert_contains(page, "\"process\":\"kept\"");
    assert_lacks(page, "hidden_");
}
