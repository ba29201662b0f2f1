# `make dist` and `make deb`. Both leave their file in the build folder.
.PHONY: dist deb

# The last commit, without what is uncommitted.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=errbar-$(VERSION)/ -o $(BUILD)/errbar-$(VERSION).tar.gz HEAD

DEB_MAINTAINER ?= The errbar developers
# dpkg's tools look for this layout below the folder that they run in.
DEB_WORK := $(BUILD)/deb
DEB_TREE := $(DEB_WORK)/debian/errbar

deb: all
	rm -rf $(DEB_WORK)
	$(MAKE) install DESTDIR=$(DEB_TREE) PREFIX=/usr ZSH_FOLDER=share/zsh/vendor-completions
	install -d $(DEB_TREE)/DEBIAN
	install -D -m 644 COPYING $(DEB_TREE)/usr/share/doc/errbar/copyright
	gzip -9n $(DEB_TREE)/usr/share/man/*/*
	find $(DEB_TREE)/usr -type f ! -path '$(DEB_TREE)/usr/share/*' -exec strip --strip-debug {} +
	sed 's/@MAINTAINER@/$(DEB_MAINTAINER)/' scripts/deb-control >$(DEB_WORK)/debian/control
	printf 'errbar (%s) unstable; urgency=medium\n\n  * Release.\n\n -- %s <>  %s\n' \
		$(VERSION) '$(DEB_MAINTAINER)' "$$(date -R)" >$(DEB_WORK)/debian/changelog
	cd $(DEB_WORK) && find debian/errbar/usr -type f ! -path '*/usr/share/*' -exec dpkg-shlibdeps {} +
	cd $(DEB_WORK) && dpkg-gencontrol -Pdebian/errbar
	dpkg-deb --root-owner-group --build $(DEB_TREE) $(BUILD)
