# shellcheck shell=bash
# Part of integration/lab: process 1 of a guest. Sets up the networks, runs the job, powers off.
export PATH=/run/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export LAB_SHARED=/run/shared HOME=/run/home TMPDIR=/run/tmp USER=root
state=$LAB_SHARED/.lab
mkdir -p /run/bin "$HOME" /dev/shm
mkdir -m 1777 "$TMPDIR"
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

cat >/run/bin/barrier <<'BARRIER'
#!/bin/bash
: >"$LAB_SHARED/.lab/barrier-$1-$LAB_HOST"
for ((host = 1; host <= LAB_HOSTS; host++)); do
    while :; do
        # Looked at first, so that a guest which passes the barrier and then ends is not blamed.
        ended=$([[ $1 != .* && -e $LAB_SHARED/.lab/status-$host ]] && echo yes)
        [ ! -e "$LAB_SHARED/.lab/barrier-$1-$host" ] || break
        [ -z "$ended" ] || { echo "barrier: guest $host ended without reaching $1" >&2; exit 1; }
        sleep 0.3
    done
done
BARRIER
chmod +x /run/bin/barrier

# A guest that cannot be set up ends here, which the lab reports with the console's text.
set -e
echo "host$LAB_HOST" >/proc/sys/kernel/hostname
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip -batch - <<IP
link set lo up
addr add 192.0.2.$LAB_HOST/24 dev eth0
addr add 198.51.100.$LAB_HOST/24 dev eth1
addr add 203.0.113.$LAB_HOST/24 dev eth2
link set eth0 up
link set eth1 up
link set eth2 up
link add dead0 type dummy
IP
rdma link add rxe0 type rxe netdev eth0
rdma link add rxe1 type rxe netdev dead0
chmod 666 /dev/infiniband/*
# The kernel brings links up, and gives them their link-local GIDs, a moment later.
until [ "$(ip -o -6 addr show scope link | grep -c ' eth')" = 3 ]; do sleep 0.2; done
set +e

barrier .booted
bash "$state/job" >>"$state/output-$LAB_HOST" 2>&1
echo $? >"$state/status-$LAB_HOST"
barrier .finished
echo o >/proc/sysrq-trigger
sleep 10
