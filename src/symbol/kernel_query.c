#include "kernel_query.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

static const uint32_t only_key = 0;

/* The kernel wants every unused byte to be zero, which only a union's empty initializer promises.
 */
static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
    return (int)syscall(SYS_bpf, command, attr, sizeof *attr);
}

static int create_buffer(uint32_t size, uint32_t flags)
{
    union bpf_attr attr = {};
    attr.map_type = BPF_MAP_TYPE_ARRAY;
    attr.key_size = sizeof only_key;
    attr.value_size = size;
    attr.max_entries = 1;
    attr.map_flags = flags;
    return bpf(BPF_MAP_CREATE, &attr);
}

static bool use_buffer(enum bpf_cmd command, int buffer, const void *value)
{
    union bpf_attr attr = {};
    attr.map_fd = (uint32_t)buffer;
    attr.key = value ? (uintptr_t)&only_key : 0;
    attr.value = (uintptr_t)value;
    return bpf(command, &attr) == 0;
}

/* bpf_snprintf(answer, KERNEL_NAME_SIZE, format, &first_argument, 8) */
static int load_program(int answer, int format)
{
    const struct bpf_insn code[] = {
        {BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_1, BPF_REG_1, 0, 0},
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_1, -8, 0},
        {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, answer},
        {},
        {BPF_ALU64 | BPF_MOV, BPF_REG_2, 0, 0, KERNEL_NAME_SIZE},
        {BPF_LD | BPF_DW, BPF_REG_3, BPF_PSEUDO_MAP_VALUE, 0, format},
        {},
        {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_4, BPF_REG_10, 0, 0},
        {BPF_ALU64 | BPF_ADD, BPF_REG_4, 0, 0, -8},
        {BPF_ALU64 | BPF_MOV, BPF_REG_5, 0, 0, 8},
        {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_snprintf},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    union bpf_attr attr = {};
    attr.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = G_N_ELEMENTS(code);
    attr.license = (uintptr_t)"GPL";
    g_strlcpy(attr.prog_name, "errbar_names", sizeof attr.prog_name);
    return bpf(BPF_PROG_LOAD, &attr);
}

bool kernel_query_open(struct kernel_query *query)
{
    static const char text[] = "%ps";
    scoped_fd int format = create_buffer(sizeof text, BPF_F_RDONLY_PROG);
    *query = (struct kernel_query){.program = -1, .answer = create_buffer(KERNEL_NAME_SIZE, 0)};
    if (format >= 0 && use_buffer(BPF_MAP_UPDATE_ELEM, format, text) &&
        use_buffer(BPF_MAP_FREEZE, format, nullptr))
        query->program = load_program(query->answer, format);
    if (query->program < 0)
        kernel_query_close(query);
    return query->program >= 0;
}

void kernel_query_close(struct kernel_query *query)
{
    fd_clear(&query->program);
    fd_clear(&query->answer);
}

bool kernel_query_name(const struct kernel_query *query, uint64_t address,
                       char name[KERNEL_NAME_SIZE])
{
    union bpf_attr attr = {};
    attr.test.prog_fd = (uint32_t)query->program;
    attr.test.ctx_in = (uintptr_t)&address;
    attr.test.ctx_size_in = sizeof address;
    if (bpf(BPF_PROG_TEST_RUN, &attr) != 0 || (int32_t)attr.test.retval <= 0 ||
        !use_buffer(BPF_MAP_LOOKUP_ELEM, query->answer, name))
        return false;
    name[strcspn(name, " ")] = '\0'; /* " [module]" */
    return !g_str_has_prefix(name, "0x");
}
