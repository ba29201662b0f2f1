# shellcheck shell=bash disable=SC2154 # vm-test sets arch, release, root and kernel
# The guest's kernel and disk, made from Debian's packages without running any of their code.

# unpack RELEASE PACKAGES FOLDER
unpack() {
    echo "Fetching $3" >&2
    rm -rf "$3"
    mkdir -p "$3"
    mmdebstrap --quiet --variant=extract --architectures="$arch" --include="$2" "$1" "$3" \
        "${DEBIAN_MIRROR:-http://deb.debian.org/debian}"
}

# The cloud flavour has NVMe and ext4 built in, so it needs no initramfs.
fetch_kernel() {
    [[ ! -e $kernel/vmlinuz ]] || return 0
    unpack "$release" "linux-image-cloud-$arch" "$kernel/all"
    mkdir -p "$kernel/modules"
    find "$kernel/all" -name 'overlay.ko*' -exec mv -t "$kernel/modules" {} +
    mv "$kernel"/all/boot/vmlinuz-* "$kernel/vmlinuz"
    rm -rf "$kernel/all"
}

# What the build and the tests need, less the readers of errbar's output, which no kernel affects.
guest_packages() {
    awk -v arch="$arch" '($1 == "build" || $1 == "test") && ($3 == "" || $3 == arch) &&
        $2 !~ /chromium|nytprof/ { printf "%s,", $2 }' scripts/packages.txt
    echo '?essential,kmod,mawk,mount,procps,sudo'
}

make_root() {
    local packages link
    packages=$(guest_packages)
    [[ ! -e $root.packages || $(<"$root.packages") != "$packages" ]] || return 0
    unpack bookworm "$packages" "$root"
    # The linker would follow an absolute link out of the sysroot.
    find "$root/usr/lib" -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
    rm -f "$root.ext4"
    mke2fs -q -t ext4 -O ^has_journal -d "$root" "$root.ext4" 6G >/dev/null
    echo "$packages" >"$root.packages"
}
