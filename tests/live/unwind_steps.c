/* Unwinds at every instruction of a program, and compares with the calls that were seen to happen.
 */
#include "support/test.h"
#include "support/tracee.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>

struct call {
    uint64_t return_address, sp; /* the call is over when the thread has both again */
    bool exact;                  /* made by the kernel for a signal */
};

struct stepper {
    struct tracee *tracee;
    struct unwinder *unwinder;
    GArray *calls; /* outermost first */
    int signal;    /* to deliver with the next step */
    bool only_pc_and_sp;
    bool may_be_short;
    unsigned steps, whole, wrong;
    size_t frames;
    char *complaints;
};

static uint64_t sp_of(const struct tracee *tracee)
{
    return tracee->registers.values[tracee->arch->sp];
}

static void record_call(struct stepper *stepper, uint64_t return_address, uint64_t sp, bool exact)
{
    g_array_append_vals(stepper->calls, &(struct call){return_address, sp, exact}, 1);
}

/* Returns false when the program has ended. */
static bool step_once(struct stepper *stepper)
{
    struct tracee *tracee = stepper->tracee;
    uint64_t old_pc = tracee->registers.pc, old_sp = sp_of(tracee), word = tracee->arch->word_size;
    int delivered = stepper->signal, stop = tracee_resume(tracee, PTRACE_SINGLESTEP, delivered);
    if (!stop)
        return false;
    stepper->signal = stop == SIGTRAP ? 0 : stop;
    uint64_t pc = tracee->registers.pc, sp = sp_of(tracee), link = tracee->arch->link;
    uint64_t top = link ? tracee->registers.values[link] : tracee_word(tracee, sp);
    if (delivered) {
        record_call(stepper, old_pc, old_sp, true);
        record_call(stepper, top, link ? sp : sp + word, true);
    } else if (link ? top == old_pc + tracee->arch->direct_call_size
                    : sp == old_sp - word && top > old_pc && top <= old_pc + 8 &&
                          pc - old_pc > top - old_pc) {
        record_call(stepper, top, old_sp, false);
    } else if (stepper->calls->len) {
        const struct call *last =
            &g_array_index(stepper->calls, struct call, stepper->calls->len - 1);
        if (pc == last->return_address && sp >= last->sp)
            g_array_set_size(stepper->calls, stepper->calls->len - 1);
    }
    return true;
}

static void check_stack(struct stepper *stepper)
{
    struct tracee *tracee = stepper->tracee;
    size_t count = stepper->calls->len + 1;
    g_autofree struct frame *truth = g_new(struct frame, count);
    struct unwind_input input = tracee_sample(tracee);
    truth[0] = tracee_frame(tracee, tracee->registers.pc);
    for (size_t i = 1; i < count; i++) {
        const struct call *call = &g_array_index(stepper->calls, struct call, count - 1 - i);
        truth[i] = tracee_frame(tracee, call->return_address - !call->exact);
    }
    struct registers few = {.pc = tracee->registers.pc};
    registers_set(&few, tracee->arch->sp, sp_of(tracee));
    if (stepper->only_pc_and_sp)
        input.registers = &few;

    struct unwind_result result = unwinder_walk(stepper->unwinder, &input);
    bool right =
        result.count <= count && memcmp(result.frames, truth, result.count * sizeof *truth) == 0;
    bool whole = result.end == UNWIND_ROOT;

    stepper->steps++;
    stepper->whole += whole;
    stepper->frames += result.count;
    if ((!right || (whole ? result.count != count : !stepper->may_be_short)) &&
        stepper->wrong++ < 5)
        stepper->complaints =
            format("%s\nexpected %s\n but got %s (end %d)", stepper->complaints,
                   frames_text(truth, count), frames_text(result.frames, result.count), result.end);
}

/* On one CPU, a step needs no wake-up of another, and takes a fraction of the time. */
static void share_a_cpu(pid_t pid)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    sched_setaffinity(pid, sizeof here, &here);
}

static void step_through(struct stepper *stepper, enum unwind_method method, unsigned most)
{
    stepper->unwinder = unwinder_create(method);
    stepper->calls = g_array_new(false, false, sizeof(struct call));
    stepper->complaints = "";
    share_a_cpu(stepper->tracee->pid);
    do
        check_stack(stepper);
    while (stepper->steps < most && step_once(stepper));
    g_array_unref(stepper->calls);
    unwinder_destroy(stepper->unwinder);
    tracee_end(stepper->tracee);
    ck_assert_msg(!stepper->wrong, "%u of %u stacks are wrong:%.3000s", stepper->wrong,
                  stepper->steps, stepper->complaints);
    ck_assert_uint_gt(stepper->steps, 300);
    ck_assert_uint_gt(stepper->frames, stepper->steps * 3 / 2);
}

static struct stepper at_entry_of_shapes(const char *build)
{
    g_autofree char *name = g_strcanon(g_strconcat("shapes-", build, nullptr),
                                       G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '-');
    struct stepper stepper = {.tracee =
                                  tracee_start(fixture(name, "%s unwind/shapes.c -o $OUT", build))};
    tracee_run_to_entry(stepper.tracee);
    return stepper;
}

#define NO_TABLES "-fno-asynchronous-unwind-tables -fno-unwind-tables"

static const char *const builds[] = {
    "gcc -O2 -DASSEMBLY unwind/assembly.S",
    "gcc -O0 -fuse-ld=gold -no-pie -DASSEMBLY unwind/assembly.S",
    "clang -O2 -fuse-ld=lld",
    "clang -O2 -fno-omit-frame-pointer -momit-leaf-frame-pointer -fuse-ld=mold",
    "gcc -O2 -g -fno-asynchronous-unwind-tables -Wl,-z,now",
    "gcc -O2 -fno-asynchronous-unwind-tables -Wl,-z,now -DNO_CFI",
    "gcc -O2 -static",
#ifdef __aarch64__
    "gcc -O2 -mbranch-protection=standard",
    "clang -O2 -fomit-frame-pointer -mbranch-protection=pac-ret+leaf+b-key -fuse-ld=lld",
    "gcc -O2 -mbranch-protection=pac-ret " NO_TABLES " -DNO_CFI",
#else
    "gcc -O2 -fno-omit-frame-pointer -fcf-protection -Wl,-z,ibtplt",
    (GCC_32 " -O2"),
    "clang -O2 -m32 -fuse-ld=lld -Wl,-z,now",
#endif
};

TEST_LOOP(every_instruction_has_its_true_callers, G_N_ELEMENTS(builds))
{
    struct stepper stepper = at_entry_of_shapes(builds[_i]);
    step_through(&stepper, UNWIND_AUTO, UINT_MAX);
}

/* musl has no CFI, not even for its signal trampoline. */
TEST_LOOP(stacks_in_musl_are_whole_until_exit, 2)
{
    need_program("musl-gcc");
    struct stepper stepper =
        at_entry_of_shapes(format("musl-gcc -O2 -DNO_CFI%s", _i ? " -static" : ""));
    stepper.may_be_short = true;
    step_through(&stepper, UNWIND_AUTO, UINT_MAX);
    ck_assert_uint_gt(stepper.whole, stepper.steps * 3 / 4);
}

static const char *const framed_builds[] = {
    "gcc -O0 -DFIXED_FRAMES",
    "gcc -O2 -fno-omit-frame-pointer -DFIXED_FRAMES",
    "clang -O2 -fno-omit-frame-pointer -DFIXED_FRAMES",
};

TEST_LOOP(pc_and_sp_suffice_in_frames_of_fixed_size, G_N_ELEMENTS(framed_builds))
{
    if (arch_host()->link)
        skip("here a leaf's return address is in a third register");
    g_setenv("LD_BIND_NOW", "1", true); /* the lazy resolver keeps its frame in rbx */
    struct stepper stepper = at_entry_of_shapes(framed_builds[_i]);
    stepper.only_pc_and_sp = true;
    step_through(&stepper, UNWIND_AUTO, UINT_MAX);
}

TEST_LOOP(a_stack_that_is_cut_short_is_still_true, 4)
{
    static const enum unwind_method methods[] = {UNWIND_AUTO, UNWIND_DWARF, UNWIND_FP,
                                                 UNWIND_LIBUNWIND};
    struct stepper stepper = at_entry_of_shapes(
        "gcc -O2 -fno-omit-frame-pointer -Wl,-z,now -DASSEMBLY unwind/assembly.S");
    stepper.only_pc_and_sp = methods[_i] == UNWIND_AUTO;
    stepper.may_be_short = true;
    step_through(&stepper, methods[_i], UINT_MAX);
}

TEST(generated_code_is_read_from_the_process)
{
    struct stepper stepper = {.tracee = tracee_start(fixture(
                                  "generated", "gcc -O2 -Wl,-z,now unwind/generated.c -o $OUT"))};
    tracee_run_to_entry(stepper.tracee);
    step_through(&stepper, UNWIND_AUTO, UINT_MAX);
}

TEST(the_dynamic_loader_starts_at_a_root)
{
    struct stepper stepper = {.tracee = tracee_start("/bin/true")};
    step_through(&stepper, UNWIND_AUTO, 1000);
}
