/* Shared by the symbolizer's tests. What these return lasts until the test ends. */
#pragma once

#include "support/test.h"

#include <errbar/symbol.h>

struct bench {
    struct notes *notes;
    struct profile *profile;
    struct symbolizer *symbolizer;
};

/* One at a time. nullptr means the default options. */
struct bench *bench_start(const struct symbol_options *options);
/* Opens a file; a relative path is in the scratch folder. */
struct module *bench_open(const char *path);
/* The address that the fixture marked with PROBE(number). */
uint64_t probe(const struct module *module, uint32_t number);

/* "outer:LINE;inlined:LINE", without lines that are not known. */
char *location_text(const struct profile *profile, uint32_t location);
/* That text for an address, once it is finally resolved. */
char *describe(struct bench *bench, struct module *module, uint64_t address);
char *describe_probe(struct bench *bench, struct module *module, uint32_t number);
/* The notes since the last call, one a line. */
char *notes_text(struct notes *notes);

/* c++2b is C++23, as clang 14 spells it too. */
#define SHOP_SOURCE "-std=c++2b $FIXTURES/symbol/shop.cc"

/* Builds fixtures/symbol/shop.cc, and copies it to "shop" in the scratch folder. */
void build_shop(const char *compiler_and_flags);
#define SHOP_STACK                                                                                 \
    "shop::checkout:400;shop::cart::total:300;shop::cart::price<7>:200;"                           \
    "shop::(anonymous namespace)::round_up:100"
