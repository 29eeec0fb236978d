# shellcheck shell=bash
# Test hosts, as network namespaces on one bridge. They share this folder, as hosts share a home.

make_hosts() {
    ip link set lo up
    ip link add bridge type bridge
    ip address add 192.0.2.100/24 dev bridge
    ip link set bridge up
    printf '127.0.0.1 localhost\n192.0.2.100 old desk\n' >hosts
    hostname desk
    mkdir bin namespaces
    for number in 1 2 3 4 5; do
        local host=node$number
        echo "192.0.2.$number $host" >>hosts
        touch "namespaces/$host".{net,uts}
        unshare --net="namespaces/$host.net" --uts="namespaces/$host.uts" hostname "$host"
        ip link add "$host" type veth peer name eth0 netns "$PWD/namespaces/$host.net"
        ip link set "$host" master bridge up
        on "$host" "ip link set lo up; ip address add 192.0.2.$number/24 dev eth0; ip link set eth0 up"
        mount_empty_disk "$host/1"
        mount_empty_disk "$host/2"
    done
    mount --bind hosts /etc/hosts

    export -f on
    # shellcheck disable=SC2016
    printf '#!/bin/bash\non "${@: -2}"\n' >bin/ssh
    chmod +x bin/ssh
}

# on HOST COMMAND
on() {
    nsenter --net="$HOME/namespaces/$1.net" --uts="$HOME/namespaces/$1.uts" bash -ec "$2"
}

mount_empty_disk() {
    mkdir -p "disks/$1"
    mount -t tmpfs -o size=400m tmpfs "disks/$1"
}
