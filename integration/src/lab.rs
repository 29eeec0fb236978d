//! The lab's three guests, as a test on the first of them sees them.

use std::path::Path;

use verbline_rpc::{Endpoint, EndpointBuilder, Secret, Transport};

use crate::agent::{AgentClient, control_address};
use crate::host::built;
use crate::{Host, eventually};

const SECRET: &str = "the secret of the lab's guests";
const HOME: &str = "/run/tmp/home";

/// Undoes whatever a test may have done to a guest. Making the devices anew also puts the
/// link-local GID at index 0 and the IPv4 one at 1.
const RESET: &str = r#"
    if [ -e /run/tmp/dirty ]; then
        for device in $(ls /sys/class/infiniband); do rdma link delete $device; done
        nft flush ruleset
        for interface in $(ls /sys/class/net); do
            case $interface in decoy* | twin) ip link delete $interface ;; esac
        done
        for interface in eth0 eth1; do
            tc qdisc delete dev $interface root 2>/dev/null || true
            ethtool -s $interface speed 1000 duplex full
        done
        ip rule delete table 7 2>/dev/null || true
        sysctl -qw net.ipv4.conf.all.{arp_ignore,arp_announce,rp_filter}=0
        ip -4 addr flush dev eth0
        ip -batch - <<<"link set eth0 mtu 1500 up
            link set eth1 up
            addr add 192.0.2.$LAB_HOST/24 dev eth0"
        rdma link add rxe0 type rxe netdev eth0
        rdma link add rxe1 type rxe netdev dead0
        chmod 666 /dev/infiniband/*
        until [ -n "$(ip -6 addr show dev eth0 scope link -tentative)" ]; do sleep 0.1; done
        rm /run/tmp/dirty
    fi
"#;

/// Tests that use it must run one at a time.
pub struct Lab {
    /// The test itself runs on the first.
    pub guests: [Host; 3],
}

impl Lab {
    /// Runs the rest of a command line as an ordinary user who may lock this many bytes.
    pub fn as_user_with_limit(bytes: usize) -> String {
        format!("prlimit --memlock={bytes} setpriv --reuid 65534 --regid 65534 --clear-groups")
    }

    pub async fn reset() -> Self {
        assert_eq!(
            std::env::var("LAB_HOSTS").as_deref(),
            Ok("3"),
            "this test needs the lab: run integration/test"
        );
        // Copies, because the build folder may be closed to an ordinary user.
        let binaries =
            ["verbline", "lab-server"].map(|name| format!("'{}'", built(name).display())).join(" ");
        let prepare = format!(
            "{RESET}
            [ -d /run/tmp/bin ] || {{ mkdir /run/tmp/bin; cp {binaries} /run/tmp/bin; }}
            rm -rf {HOME}; mkdir -p {HOME}/.verbline; ln -s /run/tmp/bin {HOME}/bin
            install -m 600 -o 65534 /dev/stdin {HOME}/.verbline/secret <<<\"{SECRET}\""
        );
        let control = Endpoint::builder().transport(Transport::Tcp).build().unwrap();
        let reset = async |number| {
            let agent = AgentClient::new(
                eventually(async || control.connect(control_address(number)).await).await,
            );
            agent.kill_all().await.unwrap();
            let address = [192, 0, 2, number].into();
            Host::guest(agent.clone(), Path::new("/"), address).run(&*prepare).await;
            Host::guest(agent, Path::new(HOME), address)
        };
        Self { guests: tokio::join!(reset(1), reset(2), reset(3)).into() }
    }

    /// Changes a guest's network or devices, until the next reset.
    pub async fn tamper(guest: &Host, script: &str) {
        guest.run(format!(": >/run/tmp/dirty; {script}")).await;
    }

    /// For the test's own endpoint: RDMA only, with the guests' secret.
    pub fn endpoint() -> EndpointBuilder {
        Endpoint::builder().transport(Transport::Rdma).secret(Secret::new(SECRET).unwrap())
    }
}
