/* Finding the program's allocator and errbar's ring, at start-up and after a fork. */
#include "preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>

/* A child built on musl inherits LD_PRELOAD too, and would not start with a symbol missing. There,
 * these are NULL and the hooks only pass calls on. pthread_atfork is a wrapper of the first. */
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void),
                                            void (*child)(void), void *library);
#pragma weak dladdr1

/* The dlsym of older glibc allocates, and copes with a refusal. */
static void *refuse_malloc(size_t size __attribute__((unused)))
{
    return NULL;
}

static void *refuse_calloc(size_t count, size_t size)
{
    return refuse_malloc(count * size);
}

static void start_and_free(void *block)
{
    library_start();
    if (next.free != start_and_free)
        next.free(block);
}

struct allocator next = {.malloc = refuse_malloc, .calloc = refuse_calloc, .free = start_and_free};
struct alloc_ring *ring;
uintptr_t main_stack_top;
static struct process *process;

#define FIND_NEXT(name) (next.name = dlsym(RTLD_NEXT, #name))

static void find_allocator(void)
{
    FIND_NEXT(malloc);
    FIND_NEXT(free);
    FIND_NEXT(calloc);
    FIND_NEXT(realloc);
    operators_start();
    /* A look-up that succeeds leaves nothing of those that failed for the program's dlerror. */
    FIND_NEXT(pvalloc);
    FIND_NEXT(valloc);
    FIND_NEXT(memalign);
    FIND_NEXT(aligned_alloc);
    FIND_NEXT(posix_memalign);
}

/* Newer glibc gives strtoul a symbol that musl lacks. */
static uint64_t take_number(const char **text)
{
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        number = number * 10 + (uint64_t)(**text - '0');
    *text += **text == ':';
    return number;
}

/* The variable can outlive errbar, and its segment's id can then be another program's. */
static struct alloc_ring *attach_ring(const char *variable)
{
    const int id = (int)take_number(&variable);
    struct shmid_ds segment;
    if (shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_segsz != sizeof *ring)
        return NULL;
    struct alloc_ring *found = shmat(id, NULL, 0);
    if (found == MAP_FAILED)
        return NULL;
    if (found->version == ALLOC_RING_VERSION && found->token == take_number(&variable))
        return found;
    shmdt(found);
    return NULL;
}

static bool differ(uint64_t ours, uint64_t errbars)
{
    return ours && errbars && ours != errbars;
}

static void identify_process(void)
{
    const struct alloc_namespaces own = alloc_own_namespaces();
    process->stranger =
        differ(own.pid, ring->namespaces.pid) || differ(own.time, ring->namespaces.time);
    ring->strangers += process->stranger;
    process->first_serial = ring->serials + 1;
    process->pid = getpid();
}

static void connect_to_errbar(void)
{
    const char *variable = getenv(ALLOC_VARIABLE);
    if (!variable || !__register_atfork)
        return;
    process =
        mmap(NULL, sizeof *process, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (process == MAP_FAILED || madvise(process, sizeof *process, MADV_WIPEONFORK) != 0)
        return;
    /* The kernel puts these bytes on the first stack, above every frame. */
    main_stack_top = getauxval(AT_RANDOM);
    ring = attach_ring(variable);
    if (ring)
        identify_process();
}

void library_start(void)
{
    static bool has_allocator, has_connected;
    const int saved_errno = errno;
    if (!has_allocator) {
        has_allocator = true;
        const size_t left = countdown;
        countdown = SIZE_MAX;
        find_allocator();
        countdown = left;
    }
    /* The loader can allocate before libc has an environment. */
    if (!has_connected && environ) {
        has_connected = true;
        connect_to_errbar();
    }
    errno = saved_errno;
}

const struct process *recorded_process(void)
{
    if (!ring || ring->phase != ALLOC_RECORDING)
        return NULL;
    if (!process->pid) /* made by a fork that runs no handlers */
        identify_process();
    return process->stranger ? NULL : process;
}

/* Children that kept their parent's countdown would all sample the same allocations. */
static void after_fork(void)
{
    const int saved_errno = errno;
    countdown = 0;
    if (ring->phase != ALLOC_ENDED)
        identify_process();
    errno = saved_errno;
}

/* An executable that only takes malloc's address has an undefined symbol with a value. */
static bool is_bypassed(void)
{
    const void *first = dlsym(RTLD_DEFAULT, "malloc");
    const ElfW(Sym) *symbol = NULL;
    Dl_info where;
    return first != malloc && dladdr1(first, &where, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx != SHN_UNDEF;
}

__attribute__((constructor)) static void announce(void)
{
    const int saved_errno = errno;
    countdown_start();
    if (ring) {
        __register_atfork(NULL, NULL, after_fork, NULL);
        const bool bypassed = is_bypassed();
        ring->programs += !bypassed && !process->stranger;
        if (recorded_process())
            record_write(bypassed ? ALLOC_BYPASSED : ALLOC_HOOKED, process->pid, 0);
    }
    errno = saved_errno;
}
