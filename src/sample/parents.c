#include "sampler.h"

/* A longer life dwarfs the one sample that it can gain. */
enum { SHORT_LIFE_PERIODS = 16, CHILDREN_BEFORE_HOLDING = 8 };
constexpr uint64_t QUIET_NS = NS_PER_S / 2;

/* With no free row, the one that has waited longest among those that hold nothing, if any. */
static struct parent *row_of(struct parents *parents, pid_t tid)
{
    struct parent *spare = nullptr;
    for (struct parent *row = parents->rows; row < parents->rows + MOST_PARENTS; row++) {
        if (row->tid == tid)
            return row;
        if (row->short_children < CHILDREN_BEFORE_HOLDING &&
            (!spare || row->last_ns < spare->last_ns))
            spare = row;
    }
    if (spare)
        *spare = (struct parent){.tid = tid, .fd = -1};
    return spare;
}

static void count_short_child(struct parents *parents, pid_t tid, uint64_t time_ns)
{
    struct parent *row = row_of(parents, tid);
    if (!row)
        return;
    row->last_ns = time_ns;
    if (++row->short_children == CHILDREN_BEFORE_HOLDING) {
        struct perf_event_attr attr = dummy_attr();
        row->fd = perf_open(&attr, tid, -1, 0);
    }
}

void parents_see(struct parents *parents, const struct event *event, uint64_t period_ns)
{
    if (event->type == EVENT_FORK)
        parents->births[parents->birth_count++ % RECENT_BIRTHS] =
            (struct birth){event->tid, event->parent.tid, event->time_ns};
    for (unsigned i = 0; event->type == EVENT_EXIT && i < RECENT_BIRTHS; i++) {
        const struct birth *birth = &parents->births[i];
        if (birth->child == event->tid && birth->parent > 0 &&
            event->time_ns - birth->time_ns < SHORT_LIFE_PERIODS * period_ns)
            count_short_child(parents, birth->parent, event->time_ns);
    }
}

void parents_release(struct parents *parents, uint64_t time_ns)
{
    for (struct parent *row = parents->rows; row < parents->rows + MOST_PARENTS; row++)
        if (row->tid && row->last_ns + QUIET_NS < time_ns) {
            fd_clear(&row->fd);
            *row = (struct parent){};
        }
}
