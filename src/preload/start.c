/* Finding the program's allocator and errbar, at start-up and after a fork. */
#include "preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>

/* A child built on musl inherits LD_PRELOAD too, and would not start with a symbol missing. There,
 * these are nullptr and the hooks only pass calls on. pthread_atfork is a wrapper of the first. */
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void),
                                            void (*child)(void), void *library);
#pragma weak dladdr1

/* The dlsym of older glibc allocates, and copes with a refusal. */
static void *refuse_malloc(size_t)
{
    return nullptr;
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
struct alloc_board *board;
struct process *process;
struct alloc_ring *ring;
uint64_t last_serial;
uintptr_t main_stack_top;
static struct errbar_identity errbar;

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
static struct alloc_board *attach_board(const char *variable)
{
    const int id = (int)take_number(&variable);
    errbar.token = take_number(&variable);
    errbar.pid = (pid_t)take_number(&variable);
    errbar.uid = (uid_t)take_number(&variable);
    struct shmid_ds segment;
    if (shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_segsz != sizeof *board)
        return nullptr;
    struct alloc_board *found = shmat(id, nullptr, SHM_RDONLY);
    if (found == MAP_FAILED)
        return nullptr;
    if (found->version == ALLOC_RING_VERSION)
        return found;
    shmdt(found);
    return nullptr;
}

static void join(void)
{
    if (board->phase == ALLOC_ENDED)
        return;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&process->lock, &kind);
    process->first_serial = last_serial + 1;
    /* In its parent's place, in case the fork was in a signal handler that interrupted a writer. */
    struct alloc_ring *made = hand_over_ring(&errbar, ring);
    ring = made ? made : ring;
    process->has_ring = made;
}

static void connect_to_errbar(void)
{
    const char *variable = getenv(ALLOC_VARIABLE);
    if (!variable || !__register_atfork)
        return;
    process =
        mmap(nullptr, sizeof *process, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (process == MAP_FAILED || madvise(process, sizeof *process, MADV_WIPEONFORK) != 0)
        return;
    /* The kernel puts these bytes on the first stack, above every frame. */
    main_stack_top = getauxval(AT_RANDOM);
    board = attach_board(variable);
    if (board)
        pthread_once(&process->joined, join);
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

bool is_recorded(void)
{
    if (!board || board->phase != ALLOC_RECORDING)
        return false;
    pthread_once(&process->joined, join); /* after a fork that runs no handlers */
    return process->has_ring;
}

/* Children that kept their parent's countdown would all sample the same allocations. */
static void after_fork(void)
{
    const int saved_errno = errno;
    countdown = 0;
    pthread_once(&process->joined, join);
    errno = saved_errno;
}

/* An executable that only takes malloc's address has an undefined symbol with a value. */
static bool is_bypassed(void)
{
    const void *first = dlsym(RTLD_DEFAULT, "malloc");
    const ElfW(Sym) *symbol = nullptr;
    Dl_info where;
    return first != malloc && dladdr1(first, &where, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx != SHN_UNDEF;
}

__attribute__((constructor)) static void announce(void)
{
    const int saved_errno = errno;
    countdown_start();
    if (board) {
        __register_atfork(nullptr, nullptr, after_fork, nullptr);
        const bool bypassed = is_bypassed();
        if (process->has_ring)
            ring->hooked = !bypassed;
        if (is_recorded())
            record_write(bypassed ? ALLOC_BYPASSED : ALLOC_HOOKED, 0);
    }
    errno = saved_errno;
}
