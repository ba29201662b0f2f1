#include <errbar/target.h>

struct unwind_result target_walk(struct target *target, struct unwinder *unwinder,
                                 const struct task *task, const struct sample *sample,
                                 const struct registers *registers, bool may_block)
{
    const struct unwind_input input = {.arch = sample->arch,
                                       .registers = registers,
                                       .stack = sample->stack,
                                       .stack_size = sample->stack_size,
                                       .copy_full = sample->copy_full,
                                       .chain = sample->user_chain,
                                       .chain_length = sample->user_depth,
                                       .lookup = target_find_code,
                                       .space = task->space,
                                       .read_code = proc_read_memory,
                                       .pid = task->names.tid,
                                       .space_version = task->space_version,
                                       .may_block = may_block};
    const struct unwind_result walk = unwinder_walk(unwinder, &input);
    if (walk.end != UNWIND_WOULD_BLOCK && (task->in_exec || walk.end == UNWIND_NO_CODE))
        target_saw_pc(target, task->names.pid, registers->pc);
    return walk;
}
