#!/bin/busybox sh
# Part of integration/lab: the initrd's init. Loads the modules and moves into the host's files.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
# Some modules are variants for processors that QEMU does not emulate.
for module in /modules/*; do insmod "$module" 2>/dev/null; done

mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs run /host/run
mkdir /host/run/shared
mount -t 9p -o trans=virtio,version=9p2000.L,cache=none shared /host/run/shared
exec switch_root /host /bin/bash /run/shared/.lab/guest.sh
