/* Allocation profiles: preparing a command, reading what the preloaded library tells of it, and
 * weighing the blocks that it sampled. */
#pragma once

#include <errbar/profile.h>
#include <errbar/sample.h>

constexpr uint64_t ALLOC_DEFAULT_INTERVAL = 512 << 10;

/* Refuses a program that would not load the library, or would not call it. One that cannot be
 * found or read passes. */
bool alloc_check_program(const char *program, GError **error);

/* The rings of one command and its descendants. The notes must outlive it. */
struct alloc_channel;
/* `interval` is the mean number of bytes between samples. Starts no thread. */
struct alloc_channel *alloc_channel_create(uint64_t interval, struct notes *notes, GError **error);
void alloc_channel_destroy(struct alloc_channel *channel);
uint64_t alloc_channel_interval(const struct alloc_channel *channel);
/* Our environment, with what makes a program load the library. It lasts as long as the channel. */
char *const *alloc_channel_environment(const struct alloc_channel *channel);

/* Between these two, a thread takes the rings of a command that runs before anything drains. */
void alloc_channel_begin_delay(struct alloc_channel *channel);
void alloc_channel_end_delay(struct alloc_channel *channel);

/* The library records from the first of these calls to the second. Any thread. */
void alloc_channel_open(struct alloc_channel *channel);
void alloc_channel_close(struct alloc_channel *channel);

/* Makes an epoll set wake, with 0 as the data, when the rings should be drained. */
void alloc_channel_watch(const struct alloc_channel *channel, int epoll_fd);
/* sampler_drain, with allocations and frees in their places among the kernel's events of their
 * process. */
uint64_t alloc_channel_drain(struct alloc_channel *channel, struct sampler *sampler,
                             event_reader *reader, void *context);

struct alloc_losses {
    uint64_t samples, bytes;
};

/* After the last drain: notes all that was not seen, and returns what was lost. */
struct alloc_losses alloc_channel_settle(struct alloc_channel *channel);
/* After that: fails if no program ever called the library, so that an empty profile would mean
 * nothing. */
bool alloc_channel_was_used(const struct alloc_channel *channel, GError **error);

/* What one sample of a block of `size` bytes stands for. */
struct block_estimate {
    double calls, bytes, variance;
};
struct block_estimate estimate_block(uint64_t size, uint64_t interval);

/* The sampled blocks of one run. Each joins the profile when its fate is known. One thread. */
struct heap;
/* Borrows the profile. The run's period is the interval. */
struct heap *heap_create(struct profile *profile, uint32_t run);
void heap_destroy(struct heap *heap);
/* The key's stack is that of the allocation function's caller. */
void heap_allocate(struct heap *heap, const struct sample_key *key, uint64_t elapsed_ns,
                   const struct block *block);
void heap_free(struct heap *heap, uint64_t serial);
/* Adds the blocks that were freed to the profile, whose locations must have been named. */
void heap_flush(struct heap *heap);
/* Adds those too that were never freed, and what was lost as [unsampled]. */
void heap_finish(struct heap *heap, const struct alloc_losses *losses);
