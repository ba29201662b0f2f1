/* errbar plan: the samples and seconds that a precision needs. */
#include "answer.h"

constexpr double DEFAULT_SE = 0.01;
constexpr uint64_t MOST_SAMPLES = UINT64_C(1) << 53;

enum { OPTION_SHARE = 0x100, OPTION_SE, OPTION_SAMPLES };

static const struct argp_option options[] = {
    {"share", OPTION_SHARE, "SHARE", .doc = "The share to measure (default: 50%, the worst case)"},
    {"se", OPTION_SE, "SHARE", .doc = "The standard error wanted (default: 1%)"},
    {"samples", OPTION_SAMPLES, "N", .doc = "In place of --se: tell what so many samples give"},
    {"frequency", 'F', "HZ", .doc = "The sampling rate (default: 1000)"},
    {},
};

static const struct answer_format plan_formats[] = {
    {"text", ".txt", plan_text_write},
    {"json", ".json", plan_json_write},
    {},
};

struct request {
    struct answer answer;
    struct plan plan;
    double se; /* 0 until given */
};

static void settle_samples(const struct argp_state *state, struct request *request)
{
    if (request->plan.samples && request->se > 0)
        usage_error(state, "--se and --samples cannot be used together");
    if (request->plan.samples)
        return;
    const double samples =
        samples_needed(request->plan.share, request->se > 0 ? request->se : DEFAULT_SE);
    if (samples > (double)MOST_SAMPLES)
        usage_error(state, "that --se needs more than 2^53 samples");
    request->plan.samples = (uint64_t)samples;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct request *request = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &request->answer;
        return 0;
    case OPTION_SHARE:
        request->plan.share = parse_share(state, "--share", text);
        request->plan.worst_case = false;
        if (request->plan.share == 0 || request->plan.share == 1)
            usage_error(state, "--share must lie between 0 and 100%%, where the error is not 0");
        return 0;
    case OPTION_SE:
        request->se = parse_share(state, "--se", text);
        if (request->se == 0)
            usage_error(state, "--se must be above 0");
        return 0;
    case OPTION_SAMPLES:
        request->plan.samples = parse_count(state, "--samples", text, 1, MOST_SAMPLES);
        return 0;
    case 'F':
        request->plan.hertz = (double)parse_count(state, "-F", text, 1, NS_PER_S);
        return 0;
    case ARGP_KEY_END:
        settle_samples(state, request);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp plan_argp = {
    .options = options,
    .parser = parse_option,
    .doc = "Tell how many samples, and how many seconds, a precision needs.\vFormats: text, json.",
    .children = (const struct argp_child[]){{.argp = &answer_argp}, {}},
};

int plan_main(int argc, char **argv)
{
    struct request request = {.answer.formats = plan_formats,
                              .plan = {.share = 0.5, .worst_case = true, .hertz = 1000}};
    argp_parse(&plan_argp, argc, argv, 0, nullptr, &request);
    g_autoptr(GError) error = nullptr;
    const bool done = answer_write(&request.answer, &request.plan, &error);
    answer_deinit(&request.answer);
    return done ? 0 : say_failure_as_filter(error);
}
