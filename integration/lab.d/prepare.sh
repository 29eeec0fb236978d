# shellcheck shell=bash
# Part of integration/lab: installs the packages, and builds the guests' kernel and initrd.

packages=(gcc qemu-system-x86 busybox-static cpio kmod xz-utils iproute2 nftables ethtool procps util-linux
    ibverbs-providers ibverbs-utils libibverbs-dev perftest tcpdump openssh-client openssh-server
    curl openssl rclone)
modules=(9pnet_virtio 9p virtio_net crc32_generic crc32c_generic rdma_rxe dummy macvlan sch_netem nf_tables)
PATH=$PATH:/usr/sbin:/sbin

# Unpacks a Debian kernel into ./kernel, without installing it. Debian 12 has 6.12 under a
# name of its own; in later releases the default kernel is new enough.
download_kernel() {
    local meta package
    for meta in ${LAB_KERNEL_PACKAGE:-linux-image-6.12-amd64 linux-image-amd64}; do
        package=$(apt-cache depends "$meta" 2>/dev/null | awk '/Depends: linux-image/ {print $2; exit}') || true
        [ -n "$package" ] || continue
        apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package" && dpkg-deb -x ./*.deb kernel
        return
    done
    return 1
}

build_image() (
    local work release module file count=0
    echo "lab: building the guests' boot image in $image" >&2
    work=$(mktemp -d "$cache/build.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    download_kernel || { apt_as_root update && download_kernel; } ||
        fail "cannot download a kernel; set LAB_KERNEL_PACKAGE to a metapackage of Linux 6.12 or later"
    [ -d kernel/lib ] || ln -s usr/lib kernel/lib
    release=$(ls kernel/lib/modules)
    depmod -b kernel "$release"

    mkdir -p root/{bin,modules,proc,sys,dev,host} image
    for module in "${modules[@]}"; do
        modprobe -d "$work/kernel" -S "$release" --show-depends "$module"
    done | awk '/^insmod/ && !seen[$2]++ {print $2}' | while read -r file; do
        count=$((count + 1))
        xz -dcf "$file" >"root/modules/$(printf %02d "$count").ko"
    done
    cp /bin/busybox root/bin/
    install -m 755 "$parts/init.sh" root/init
    (cd root && find . | cpio -o -H newc --quiet) >image/initrd
    mv kernel/boot/vmlinuz-* image/vmlinuz
    mv -T image "$image" 2>/dev/null || [ -d "$image" ]
)

# Sets `image` to a folder with vmlinuz and initrd.
prepare() {
    [ "$(uname -m)" = x86_64 ] && command -v apt-get >/dev/null ||
        fail "the guests run this machine's own programs, so it must be Debian 12 or later on x86-64"
    install_packages
    mkdir -p "$cache"
    image=$(realpath "$cache")/$({ cat "$parts/init.sh"; echo "${modules[*]} ${LAB_KERNEL_PACKAGE:-}"; } | sha256sum | cut -c 1-12)
    [ -d "$image" ] || build_image
}
