# seed_TARGET writes valid inputs for that fuzz target into the current folder.
# $FIXTURES is tests/fixtures.

# Prints each number as a little-endian word of 64 bits.
words() {
    python3 -c 'import sys
for word in sys.argv[1:]: sys.stdout.buffer.write(int(word, 0).to_bytes(8, "little"))' "$@"
}

seed_ring() {
    words 0x88000000000009 0x800000007 1000 5 6 0xffffffffffffff80 0xaa 0xbb 0xfffffffffffffe00 \
        0xcc 0xdd 0 24 1 2 3 16 >sample
    words 0x120000000000009 7 1000 5 0 2 {1..24} 8 1 8 >registers
    words 0x6800000000000a 1 0x1000 0x2000 0 0 9 0 0 0x612f 1 0 0 >mapping
    words 0x30000000000003 1 0x61 1 0 0 0x30000000000002 1 42 1 0 0 >name-and-loss
}

seed_cfi() {
    local -r stack=(0x10010 0x285 0x10020 0x285 0x10030 0x305 0 0)
    local -r code='\xe8\0\0\0\0\x55\x48\x89\xe5\x5d\xc3'
    { printf '\0\x08\x0b\x41\x0e\x10\x86\x02\x43\x0d\x06%b' "$code" && words "${stack[@]}"; } >frame
    # The CFA of a PLT stub, and a register that an expression finds.
    { printf '\0\x12\x0b\x0f\x0b\x77\x08\x80\0\x3f\x1a\x3b\x2a\x33\x24\x22\x10\x06\x02\x76\0%b' \
        "$code" && words "${stack[@]}"; } >expressions
    { printf '\1\x06\x0c\x0e\x10\x9d\x02\x9e\x01\xfd\x7b\xbf\xa9\0\0\0\x94\xc0\x03\x5f\xd6' &&
        words "${stack[@]}"; } >arm64
}

seed_proc() {
    echo '7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 11 12 13 14 20 0 1 0 99 0' >stat
    printf '%s\n' '1000-2000 r-xp 00001000 08:01 9    /a\012b (deleted)' $'Uid:\t1\t2' >maps
    echo 0-3,8 >cpus
    printf '%s\n' '1 1 0:2 / /sys/fs/cgroup rw - cgroup2 none rw' 0::/a 3:cpu,cpuacct:/b/c \
        '2 1 0:3 /b /c\040d rw - cgroup none rw,cpu' >cgroups
    printf '%s\n' 'ff00 T _text' 'fff0 t __pfx_f' 'ffff t f' $'fffff0 t g\t[module]' >kallsyms
}

seed_perf_map() {
    printf '1000 20 first\n0x1010 0x100000 LazyCompile:*second a.js:1\r\n' >map
    printf '1000 20 %070000d\n2000 8 after\n' 1 >long-line
}

seed_jitdump() {
    words 0x14a695444 0x3e00000028 0x700000000 1 0 \
        0x4800000000 2 7 0x1000 0x1000 8 1 0x66 0xc3 \
        0x4000000001 3 7 0x2000 0x1000 0x2000 8 1 >load-and-move
}

seed_folded() {
    printf '%s\n' 'p;main;f_[i];g_[k] 3' 'p;t;[truncated];f_[j];[lock] 2' 'p;[unsampled] 1' >marks
    printf '%s\r\n' '# comment' 'p (100% ±0);v<int>::at (74.40% ±0.89) 1.5e3' ' 7' >bounds
    printf 'a;%d %d001001\n' 1 1 2 2 3 3 >weights
}

seed_pprof() {
    base64 -d "$FIXTURES/version1.pb.gz.base64" | tee packed | gzip -d >own
    sed 's/errbar/errbaz/g' own >foreign
    # The columns of Go's heap profile, with one location and one sample.
    printf '\n\4\10\1\20\2\n\4\10\3\20\4\22\11\n\1\1\22\4\2\200\200\1"\4\10\1\30\20' >heap
    printf '2\0002\15alloc_objects2\5count2\13alloc_space2\5bytesZ\4\10\3\20\4`\200\100' >>heap
}

seed_elf() {
    local -r small=(-O2 -shared -fPIC -nostdlib '-Wl,-z,max-page-size=16,-z,noseparate-code'
        "$FIXTURES/symbol/shop.cc")
    gcc -g "${small[@]}" -o dwarf5
    gcc -gdwarf-3 "${small[@]}" -o dwarf3
    clang -g --target=aarch64-linux-gnu -fuse-ld=lld "${small[@]}" -o arm64
    clang -gdwarf-4 --target=i386-linux-gnu -fuse-ld=lld "${small[@]}" -o i386
    gcc -w -O2 -s -shared -fPIC -Wl,-z,max-page-size=16 "$FIXTURES/symbol/library.c" -o stubs
    objcopy --compress-debug-sections=zstd dwarf5 zstd
    objcopy --compress-debug-sections=zlib-gnu dwarf5 zlib
    xz -0 <dwarf3 >dwarf3.xz
    objcopy --add-section .gnu_debugdata=dwarf3.xz stubs mini-debug-info
    # A Go table of one function, which covers all the code.
    words 0x8010000fffffff1 1 0 0 72 0 0 0 80 0x6e69616d 0x1000000000 0x100000 0 >go-table
    objcopy --add-section .gopclntab=go-table stubs go
}
