/* A program under ptrace, as input for the unwinder. */
#pragma once

#include <errbar/unwind.h>

#include <sys/types.h>

struct tracee {
    pid_t pid;
    const struct arch *arch;
    struct registers registers;
    GArray *regions;   /* of struct code_region; a module is really the file's path */
    GHashTable *files; /* path to an open file */
    uint64_t version;
    uint8_t stack[65528];
};

/* Runs `exec COMMAND` and stops it at the command's first instruction. */
struct tracee *tracee_start(const char *command);
void tracee_end(struct tracee *tracee);

/* Resumes by a ptrace request, delivering `signal` if it is not 0. Returns the signal of the next
 * stop, with the registers read, or 0 when the program has ended. */
int tracee_resume(struct tracee *tracee, int request, int signal);
/* Lets it run for a while and stops it again. Returns false when it has ended. */
bool tracee_run_for(struct tracee *tracee, unsigned microseconds);
/* Runs through the dynamic loader, up to the program's entry point. */
void tracee_run_to_entry(struct tracee *tracee);

uint64_t tracee_word(const struct tracee *tracee, uint64_t address);
void tracee_read_maps(struct tracee *tracee);
/* What a sample would hold. It lasts until the next call. */
struct unwind_input tracee_sample(struct tracee *tracee);
/* The frame that the unwinder should give for a run-time address. */
struct frame tracee_frame(struct tracee *tracee, uint64_t address);
/* "file+0x12 < file+0x34 ..." */
char *frames_text(const struct frame *frames, size_t count);
