# The library runs inside other people's programs, so it takes no sanitizer, coverage counter or
# library but libc. It is always optimized, for its tail calls. With separate-code, its symbol
# table shares no page with code.
PRELOAD := $(BUILD)/liberrbar-alloc.so
PRELOAD_SOURCES := $(wildcard src/preload/*.c)
uninstrumented = $(filter-out -fsanitize% -fno-sanitize% --coverage -fprofile% -flto%,$(1))
# On arm64 these would need __getauxval and glibc's loader, and a child on musl would not start.
FOR_MUSL = $(if $(filter aarch64%,$(shell $(CC) -dumpmachine)),-mno-outline-atomics -fno-stack-protector)

$(PRELOAD): $(PRELOAD_SOURCES) src/preload/preload.h include/errbar/alloc_ring.h
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -Iinclude $(CPPFLAGS) $(call uninstrumented,$(ALL_CFLAGS) $(ALL_LDFLAGS)) \
		-O2 -U_FORTIFY_SOURCE -fPIC -fvisibility=hidden -fno-builtin -fno-plt \
		-fasynchronous-unwind-tables -ftls-model=initial-exec $(FOR_MUSL) \
		-shared -Wl,-z,now,-z,separate-code,-Bsymbolic-functions -o $@ $(PRELOAD_SOURCES)

PROGRAMS += $(PRELOAD)
INSTALLED += $(PRELOAD):lib/errbar:644
