$(BUILD)/gen/page.inc: src/html/inline.awk $(wildcard src/html/*.html src/html/*.css src/html/*.js)
	@mkdir -p $(@D)
	awk -v folder=src/html -f $< src/html/page.html >$(@D)/page.html
	od -An -v -tu1 $(@D)/page.html | sed 's/[0-9][0-9]*/&,/g' >$@

$(call objects,src/html/page.c): $(BUILD)/gen/page.inc
