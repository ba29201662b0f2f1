$(BUILD)/gen/inlined.html: src/html/inline.awk $(wildcard src/html/*.html src/html/*.css src/html/*.js)
	@mkdir -p $(@D)
	awk -v folder=src/html -f $< src/html/page.html >$@

$(call objects,src/html/page.c): $(BUILD)/gen/inlined.html
ALL_CPPFLAGS += --embed-dir=$(BUILD)/gen
