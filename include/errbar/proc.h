/* What /proc and /sys say of processes, CPUs and cgroups. Any thread may call these. A process
 * can end at any moment, so a failed read is normal. The caller frees what is returned. */
#pragma once

#include <errbar/base.h>

#include <sys/types.h>

constexpr int TASK_NAME_SIZE = 16;

/* The whole of a small file, or nullptr with errno set. */
char *proc_read(const char *path_format, ...) G_GNUC_PRINTF(1, 2);
/* The number that a file starts with, or `otherwise`. */
int64_t proc_number(const char *path, int64_t otherwise);
/* What follows `key` at the start of a line, borrowed from `text`; nullptr if either is missing. */
const char *proc_field(const char *text, const char *key);
int64_t proc_field_number(const char *text, const char *key, int64_t otherwise);
/* The number at `index` among the tab-separated ones of a field, or the last if there are fewer. */
int64_t proc_field_column(const char *text, const char *key, unsigned index, int64_t otherwise);
/* From a task's status file: its id in its own PID namespace, or `id` if that does not tell. */
pid_t proc_inner_id(const char *status, pid_t id);

struct proc_stat {
    char name[TASK_NAME_SIZE];
    char state;
    pid_t parent;
    uint64_t user_ns, system_ns;                   /* in whole clock ticks */
    uint64_t children_user_ns, children_system_ns; /* of the children that it waited for */
    uint64_t started_ns;                           /* since boot */
};

/* The unit of the times in /proc. */
uint64_t proc_tick_ns(void);
bool proc_parse_stat(const char *text, struct proc_stat *stat);
bool proc_stat(pid_t pid, struct proc_stat *stat);
/* Too high by up to a clock tick. */
uint64_t proc_age_ns(const struct proc_stat *stat);
bool proc_thread_name(pid_t pid, pid_t tid, char name[TASK_NAME_SIZE]);

/* Whether all the bytes could be copied. It needs the permission to attach with ptrace. */
bool proc_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size);

/* Arrays of pid_t; empty if the process is gone. */
GArray *proc_threads(pid_t pid);
GArray *proc_processes(void);
/* Those not yet waited for. nullptr if the process is gone, or the kernel keeps no such list. */
GArray *proc_children(pid_t pid);

/* One executable mapping. */
struct mapping {
    uint64_t start, end, offset;
    const char *path; /* borrowed; "" for anonymous memory */
    /* The file's identity: a build id if its size is not 0, else the other three. */
    uint8_t build_id[20], build_id_size;
    dev_t device;
    uint64_t inode, generation;
    uint64_t time_ns; /* when it was made (CLOCK_MONOTONIC); 0 if it was found in place */
};

typedef void mapping_reader(void *context, const struct mapping *mapping);
/* Hands over the executable mappings of a maps file, whose text it cuts up. */
void proc_parse_maps(char *text, mapping_reader *reader, void *context);

/* An array of int from a list such as "0-3,8"; nullptr if it is malformed. */
GArray *proc_parse_cpus(const char *text);
GArray *proc_online_cpus(GError **error);

/* The folder of a process's cgroup: in the version 1 hierarchy that has `controller`, or in the
 * unified one if there is none such. nullptr if that is not mounted. */
char *proc_cgroup_folder(pid_t pid, const char *controller);
/* The same from the texts of our mountinfo and its cgroup file, either of which may be nullptr. */
char *proc_parse_cgroup_folder(const char *mounts, const char *cgroups, const char *controller);
/* Where that hierarchy is mounted. */
char *proc_cgroup_mount(const char *controller);
/* The folders of a cgroup and of all below it. */
GPtrArray *proc_cgroup_tree(const char *top);
/* An array of pid_t, without the cgroups below it. */
GArray *proc_cgroup_processes(const char *folder);
/* The set of the ids of the threads in a cgroup or below it, or nullptr if they cannot be read. */
GHashTable *proc_cgroup_threads(const char *folder);
