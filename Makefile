VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

PACKAGES := glib-2.0 libdw libelf json-c zlib libdeflate libzstd liblzma libprotobuf-c gsl ncursesw libunwind-generic
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes
package_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1)))

ALL_CPPFLAGS := -D_GNU_SOURCE -DERRBAR_VERSION='"$(VERSION)"' -Iinclude -isystem $(BUILD)/gen \
	$(call package_cflags,$(PACKAGES)) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu23 -pthread $(WARNINGS) $(CFLAGS) $(EXTRA_CFLAGS)
ALL_LDFLAGS := -Wl,--as-needed $(LDFLAGS)
LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty -lm

# Asked once, when the first file is compiled, so that the other targets need no compiler.
COMPILER_TEST := '\043if __GNUC__ >= 16 || __clang_major__ >= 22\nrecent\n\043endif\n'
check_compiler = $(eval check_compiler :=)$(if $(shell printf $(COMPILER_TEST) | $(CC) -E -P - 2>/dev/null),,\
	$(error errbar needs GCC 16 or later, or clang 22 or later, and '$(CC)' is neither. Name one in CC))

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
CLI_SOURCES := $(wildcard src/cli/*.c)
CORE_SOURCES := $(filter-out src/cli/% src/preload/%,$(wildcard src/*/*.c))
TEST_SOURCES := $(wildcard tests/support/*.c tests/unit/*.c tests/live/*.c tests/fuzz/*.c)
CORE_OBJECTS := $(call objects,$(CORE_SOURCES))
PROGRAMS := $(BUILD)/errbar

.PHONY: all test install uninstall clean print-cppflags
.DELETE_ON_ERROR:
all:

# A folder that generates code, embeds files or builds a program of its own brings its rules.
include $(wildcard src/*/rules.mk)

all: $(PROGRAMS)

$(BUILD)/errbar: $(call objects,$(CLI_SOURCES)) $(CORE_OBJECTS)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/run-tests: $(call objects,$(TEST_SOURCES)) $(CORE_OBJECTS)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) $(shell $(PKG_CONFIG) --libs check)

# scripts/fuzz sets the compiler and the flags for these.
$(BUILD)/fuzz-%: $(call objects,$(wildcard tests/fuzz/*.c)) $(CORE_OBJECTS)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -fsanitize=fuzzer -Wl,--defsym=LLVMFuzzerTestOneInput=fuzz_$* \
		-o $@ $^ $(LIBS)

$(BUILD)/tests/%.o: ALL_CFLAGS += -Isrc -Itests -O0

$(BUILD)/%.o: %.c
	$(check_compiler)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

test: all $(BUILD)/run-tests
	$(BUILD)/run-tests $(SUITES)

# Each entry is SOURCE:FOLDER:MODE, with FOLDER below PREFIX.
INSTALLED += $(BUILD)/errbar:bin:755 \
	$(foreach page,$(wildcard man/*.[1-8]),$(page):share/man/man$(subst .,,$(suffix $(page))):644)
field = $(word $(1),$(subst :, ,$(2)))
installed_path = "$(DESTDIR)$(PREFIX)/$(call field,2,$(1))/$(notdir $(call field,1,$(1)))"
define install_entry
install -D -m $(call field,3,$(1)) $(call field,1,$(1)) $(call installed_path,$(1))

endef

install: all
	$(foreach entry,$(INSTALLED),$(call install_entry,$(entry)))

uninstall:
	rm -f $(foreach entry,$(INSTALLED),$(call installed_path,$(entry)))

clean:
	rm -rf $(BUILD)

include scripts/package.mk

print-cppflags:
	@echo $(filter-out -DERRBAR_VERSION=%,$(ALL_CPPFLAGS))

-include $(wildcard $(BUILD)/*/*/*.d)
