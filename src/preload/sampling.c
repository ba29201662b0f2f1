/* Choosing allocations, and copying what errbar needs to unwind them. The sampled bytes form a
 * Poisson process, so a block is sampled with chance 1 - exp(-size / interval) whatever came
 * before it. */
#include "preload.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>

/* Where a stack's top is unknown, as in a coroutine, most of a long copy would be wasted. */
enum { BLIND_COPY = 64 << 10, SMALLEST_PAGE = 4096 };

thread_local size_t countdown;
static thread_local uint64_t random_state;

/* SplitMix64. */
static uint64_t random_word(void)
{
    uint64_t word = random_state += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

/* Von Neumann's method, which needs no logarithm and so no libm: a falling run of uniform numbers
 * that starts at x has an odd length with chance exp(-x). */
static double random_exponential(void)
{
    for (unsigned whole = 0;; whole++) {
        const uint64_t first = random_word();
        bool odd = true;
        for (uint64_t last = first, word = 0; (word = random_word()) < last; last = word)
            odd = !odd;
        if (odd)
            return whole + (double)(first >> 11) * 0x1p-53;
    }
}

static size_t draw_countdown(void)
{
    if (!board || board->phase == ALLOC_ENDED)
        return SIZE_MAX;
    return (size_t)(random_exponential() * (double)board->interval) + 1;
}

void countdown_start(void)
{
    library_start();
    struct timespec now;
    syscall(SYS_clock_gettime, (long)CLOCK_MONOTONIC, &now); /* a sanitizer's is not ready yet */
    random_state = (uint64_t)gettid() << 42 ^ (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec;
    random_state = random_word();
    countdown = draw_countdown();
}

/* Stores the registers that a callee must keep, and returns the stack pointer. */
__attribute__((always_inline)) static inline uintptr_t save_registers(uint64_t *registers)
{
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbx, 8*1(%0); mov %%rbp, 8*6(%0); mov %%rsp, 8*7(%0)\n"
                     "mov %%r12, 8*16(%0); mov %%r13, 8*17(%0)\n"
                     "mov %%r14, 8*18(%0); mov %%r15, 8*19(%0)\n"
                     "lea 0(%%rip), %%rax; mov %%rax, 8*8(%0)"
                     :
                     : "D"(registers)
                     : "rax", "memory");
    return registers[7];
#elif defined(__aarch64__)
    __asm__ volatile("stp x19, x20, [%0, 8*19]; stp x21, x22, [%0, 8*21]\n"
                     "stp x23, x24, [%0, 8*23]; stp x25, x26, [%0, 8*25]\n"
                     "stp x27, x28, [%0, 8*27]; stp x29, x30, [%0, 8*29]\n"
                     "mov x9, sp; adr x10, .; stp x9, x10, [%0, 8*31]"
                     :
                     : "r"(registers)
                     : "x9", "x10", "memory");
    return registers[31];
#else
#error "errbar runs on x86-64 and arm64"
#endif
}

struct stack_span {
    void *start;
    size_t size;
    bool readable, reaches_top;
};

/* The kernel maps nothing else this close below the first stack. Another thread's stack ends at
 * its descriptor and thread-local storage, but nothing proves that this is that stack. */
static struct stack_span span_from(uintptr_t sp)
{
    if (main_stack_top - sp <= ALLOC_MAX_STACK)
        return (struct stack_span){(void *)sp, main_stack_top - sp, true, true};
    const size_t to_descriptor = (uintptr_t)pthread_self() - sp;
    const size_t to_storage = (uintptr_t)&countdown - sp;
    const size_t to_top = to_descriptor < to_storage ? to_descriptor : to_storage;
    const bool reaches_top = to_top <= ALLOC_MAX_STACK;
    return (struct stack_span){(void *)sp, reaches_top ? to_top : BLIND_COPY, false, reaches_top};
}

/* The kernel's copy stops at an unreadable page, where ours would crash. Neither goes through the
 * usual function, which a sanitizer in the program replaces with one that forbids this. */
static size_t copy_stack(void *to, const struct stack_span *span)
{
    size_t size = span->size;
    if (!span->readable) {
        const long copied = syscall(SYS_process_vm_readv, (long)gettid(), &(struct iovec){to, size},
                                    1L, &(struct iovec){span->start, size}, 1L, 0L);
        if (copied > 0)
            return (size_t)copied;
        const size_t rest_of_page = SMALLEST_PAGE - (uintptr_t)span->start % SMALLEST_PAGE;
        size = size < rest_of_page ? size : rest_of_page;
    }
    const size_t words = size / sizeof(uint64_t);
    for (size_t i = 0; i < words; i++)
        ((uint64_t *)to)[i] = ((const volatile uint64_t *)span->start)[i];
    return words * sizeof(uint64_t);
}

/* Returns the block's serial, or 0 if there was no room. */
__attribute__((noinline)) static uint64_t write_sample(size_t size, enum alloc_entry entry)
{
    uint64_t registers[ALLOC_REGISTERS] = {};
    const struct stack_span span = span_from(save_registers(registers));
    struct alloc_sample *sample = (struct alloc_sample *)record_begin(sizeof *sample + span.size);
    if (!sample)
        return 0;
    const size_t copied = copy_stack(sample->stack, &span);
    memcpy(sample->registers, registers, sizeof registers);
    sample->block_size = size;
    sample->stack_size = (uint32_t)copied;
    sample->entry = (uint16_t)entry;
    sample->copy_full = copied == span.size && !span.reaches_top;
    const uint64_t serial = ++last_serial;
    record_end(&sample->record, ALLOC_SAMPLED, sizeof *sample + copied, serial);
    return serial;
}

void *take_sample(void *block, size_t size, size_t reached, enum alloc_entry entry)
{
    const int saved_errno = errno;
    const bool recorded = is_recorded();
    const uint64_t serial = recorded ? write_sample(size, entry) : 0;
    if (serial) {
        live_add(block, serial);
    } else if (recorded) {
        ring->lost_samples++;
        /* An interval for the sampled byte and the rest of the block: on average, its size. */
        ring->lost_bytes += board->interval + size - reached;
    }
    countdown = draw_countdown();
    errno = saved_errno;
    return block;
}

void report_free(uint64_t serial)
{
    if (!serial)
        return;
    const int saved_errno = errno;
    if (is_recorded() && serial >= process->first_serial && !record_write(ALLOC_FREED, serial))
        ring->lost_frees++;
    errno = saved_errno;
}
