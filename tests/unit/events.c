/* Invented records and /proc text, and the address spaces that follow from them. */
#include "support/test.h"

#include "sample/ring.h"

#include <errbar/target.h>

#define WORDS(...) (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__})
#define HEADER(type, misc, words) ((type) | (uint64_t)(misc) << 32 | (uint64_t)(8 * (words)) << 48)
#define TASK(pid, tid) ((pid) | (uint64_t)(tid) << 32)

TEST(a_sample_gives_only_the_bytes_that_were_copied)
{
    const uint64_t record[] = {HEADER(PERF_RECORD_SAMPLE, 0, 17),
                               TASK(7, 8),
                               1000,
                               5,
                               6,
                               PERF_CONTEXT_KERNEL,
                               0xaa,
                               0xbb,
                               PERF_CONTEXT_USER,
                               0xcc,
                               0xdd,
                               PERF_SAMPLE_REGS_ABI_NONE,
                               24,
                               1,
                               2,
                               3,
                               16};
    struct event event;
    ck_assert(event_decode(record, sizeof record, &event));
    size_t size = 0;
    g_autofree struct event *copy = event_copy(&event, &size);
    ck_assert(copy->pid == 7 && copy->tid == 8 && copy->time_ns == 1000);
    ck_assert(copy->sample.kernel_depth == 2 && copy->sample.kernel_chain[1] == 0xbb);
    ck_assert(copy->sample.user_depth == 2 && copy->sample.user_chain[1] == 0xdd);
    ck_assert(copy->sample.stack_size == 16 && !copy->sample.copy_full &&
              copy->sample.stack[8] == 2);
    for (size_t cut = 0; cut < sizeof record; cut += 8)
        ck_assert(!event_decode(record, cut, &event));
}

TEST(a_path_must_end_inside_its_record)
{
    struct event event;
    ck_assert(event_decode(WORDS(HEADER(PERF_RECORD_MMAP2, 0, 13), TASK(1, 1), 0x1000, 0x2000, 0, 0,
                                 9, 0, 0, '/' | 'a' << 8, TASK(1, 1), 0, 0),
                           &event));
    ck_assert(event.mapping.end == 0x3000 && event.mapping.inode == 9);
    ck_assert(!event_decode(WORDS(HEADER(PERF_RECORD_MMAP2, 0, 13), TASK(1, 1), 0x1000, 0x2000, 0,
                                  0, 9, 0, 0, UINT64_MAX, TASK(1, 1), 0, 0),
                            &event));
}

TEST(a_record_that_wraps_is_put_together)
{
    struct perf_event_mmap_page control = {.data_head = 96 + 48};
    const uint64_t data[8] = {777, 0, 0, 0, HEADER(PERF_RECORD_LOST, 0, 6), 1, 42, TASK(1, 1)};
    struct ring ring = {.control = &control, .data = (const void *)data, .size = 64, .tail = 96};
    ring_refresh(&ring);
    ck_assert_uint_eq(ring.next_time, 777);
    static uint64_t spare[RECORD_MAX_SIZE / 8];
    struct event event;
    ck_assert(event_decode(ring_record(&ring, spare), ring.next_size, &event));
    ck_assert(event.type == EVENT_LOST && event.amount == 42 && event.time_ns == 777);
    ring_advance(&ring);
    ck_assert(control.data_tail == control.data_head && ring.next_time == UINT64_MAX);
}

TEST(a_cpu_list_may_have_holes)
{
    g_autoptr(GArray) cpus = proc_parse_cpus("0,2-3,70\n");
    ck_assert_mem_eq(cpus->data, ((int[]){0, 2, 3, 70}), 4 * sizeof(int));
    ck_assert_uint_eq(cpus->len, 4);
    ck_assert(!proc_parse_cpus("") && !proc_parse_cpus("3-1") && !proc_parse_cpus("0-99999999999"));
}

TEST(a_process_name_may_look_like_the_fields_after_it)
{
    struct proc_stat stat;
    ck_assert(proc_parse_stat("9 (a) Z 1 (b) S 4 0 0 0 0 0 0 0 0 0 100 200 300 400 0 0 1 0 500 0",
                              &stat));
    ck_assert_str_eq(stat.name, "a) Z 1 (b");
    ck_assert(stat.state == 'S' && stat.parent == 4 && stat.system_ns == 2 * NS_PER_S);
    ck_assert(stat.children_system_ns == 4 * NS_PER_S && stat.started_ns == 5 * NS_PER_S);
    ck_assert(!proc_parse_stat("9 (a) S 4", &stat));
}

TEST(a_cgroup_is_found_only_below_the_one_that_is_mounted)
{
    const char *mounts = "1 2 0:3 /box /sys/fs/cgroup rw - cgroup2 cgroup rw";
    g_autofree char *top = proc_parse_cgroup_folder(mounts, "0::/box", "cpu");
    g_autofree char *below = proc_parse_cgroup_folder(mounts, "0::/box/2", "cpu");
    ck_assert_str_eq(top, "/sys/fs/cgroup");
    ck_assert_str_eq(below, "/sys/fs/cgroup/2");
    ck_assert_ptr_null(proc_parse_cgroup_folder(mounts, "0::/box2", "cpu"));
}

static void let_go(void *context, struct module *module)
{
    ++*(int *)context;
    module_unref(module);
}

enum { PARENT = INT_MAX - 1, CHILD = INT_MAX };

static void map(struct target *target, pid_t pid, uint64_t start, uint64_t end, const char *path)
{
    const struct event event = {.type = EVENT_MAP,
                                .pid = pid,
                                .tid = pid,
                                .mapping = {start, end, .path = path, .inode = g_str_hash(path)}};
    ck_assert(target_apply(target, &event, true));
}

static const char *code_at(struct target *target, pid_t pid, uint64_t address)
{
    struct task task;
    ck_assert(target_task(target, pid, pid, true, &task));
    const struct code_region *region = target_find_code(task.space, address);
    return region ? format("%s+%x", region->module->path, (unsigned)(address - region->bias)) : "";
}

TEST(mappings_replace_what_they_overlap_and_follow_fork_and_exec)
{
    int retired = 0;
    struct target *target = target_create(let_go, &retired);
    target_apply(target, &(struct event){.type = EVENT_EXEC, .pid = PARENT, .tid = PARENT}, true);
    map(target, PARENT, 0x1000, 0x9000, "/missing/a");
    target_apply(
        target,
        &(struct event){.type = EVENT_FORK, .pid = CHILD, .tid = CHILD, .parent = {PARENT, PARENT}},
        true);
    map(target, PARENT, 0x3000, 0x4000, "/missing/b");
    ck_assert_str_eq(code_at(target, PARENT, 0x2fff), "/missing/a+1fff");
    ck_assert_str_eq(code_at(target, PARENT, 0x3000), "/missing/b+0");
    ck_assert_str_eq(code_at(target, PARENT, 0x4000), "/missing/a+3000");
    ck_assert_str_eq(code_at(target, PARENT, 0x9000), "");
    ck_assert_str_eq(code_at(target, CHILD, 0x3000), "/missing/a+2000");

    target_apply(target, &(struct event){.type = EVENT_EXEC, .pid = PARENT, .tid = PARENT}, true);
    ck_assert_str_eq(code_at(target, PARENT, 0x3000), "");
    target_sweep(target, true);
    target_sweep(target, true);
    ck_assert_int_eq(retired, 1);

    target_apply(target, &(struct event){.type = EVENT_LOST}, true);
    ck_assert_str_eq(code_at(target, CHILD, 0x3000), "");
    target_destroy(target);
    ck_assert_int_eq(retired, 2);
}
