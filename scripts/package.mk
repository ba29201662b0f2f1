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
DEB_BINARIES := debian/errbar/usr/bin/* debian/errbar/usr/lib/errbar/*

deb: all
	scripts/install-packages deb
	rm -rf $(DEB_WORK)
	$(MAKE) install DESTDIR=$(DEB_TREE) PREFIX=/usr ZSH_FOLDER=share/zsh/vendor-completions
	install -d $(DEB_TREE)/DEBIAN
	install -D -m 644 COPYING $(DEB_TREE)/usr/share/doc/errbar/copyright
	gzip -9n $(DEB_TREE)/usr/share/man/*/*
	cd $(DEB_WORK) && strip --strip-debug $(DEB_BINARIES)
	sed 's/@MAINTAINER@/$(DEB_MAINTAINER)/' scripts/deb-control >$(DEB_WORK)/debian/control
	printf 'errbar (%s) unstable; urgency=medium\n\n  * Release.\n\n -- %s <>  %s\n' \
		$(VERSION) '$(DEB_MAINTAINER)' "$$(date -R)" >$(DEB_WORK)/debian/changelog
	cd $(DEB_WORK) && dpkg-shlibdeps $(DEB_BINARIES)
	cd $(DEB_WORK) && dpkg-gencontrol -Pdebian/errbar
	dpkg-deb --root-owner-group --build $(DEB_TREE) $(BUILD)
