/* What held the target back: the CPUs that it may use, its cgroup's quota, and pressure stalls. */
#pragma once

#include <errbar/record.h>

struct limits;
/* Takes the first readings. */
struct limits *limits_create(const struct scope *scope);
void limits_destroy(struct limits *limits);
/* Fills the run's fields for the time since the previous call. */
void limits_report(struct limits *limits, struct profile_run *run);
