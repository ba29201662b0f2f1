PPROF_GENERATED := $(BUILD)/gen/pprof.pb-c
CORE_OBJECTS += $(PPROF_GENERATED).o

# A pattern rule, because one run makes both files.
$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: src/pprof/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(PPROF_GENERATED).o: $(PPROF_GENERATED).c $(PPROF_GENERATED).h
	$(CC) $(ALL_CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(call objects,$(wildcard src/pprof/*.c tests/unit/pprof*.c)): $(PPROF_GENERATED).h
