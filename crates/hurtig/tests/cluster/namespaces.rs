//! Each process on a host of its own: a network namespace, on a bridge in a fourth.

use std::process::Command;

use crate::{
    faults::{Network, PROCESSES, inflict},
    support::*,
};

#[test]
#[ignore = "it takes minutes, and needs root, iproute2 and nftables"]
fn nothing_is_lost_or_repeated_over_many_faults_and_partitions() {
    inflict(&Namespaces::new(), 200);
}

struct Namespaces {
    prefix: String,
    hosts: Hosts,
}

fn address(index: usize) -> String {
    format!("10.0.0.{}", index + 1)
}

#[track_caller]
fn ip(arguments: &str) {
    let status = Command::new("ip").args(arguments.split(' ')).status().unwrap();
    assert!(status.success(), "ip {arguments}");
}

impl Namespaces {
    fn new() -> Self {
        let hosts = Hosts((0..PROCESSES).map(|index| address(index) + ":7000").collect());
        let own = Self { prefix: format!("hurtig-{}", std::process::id()), hosts };
        let switch = own.name(PROCESSES);
        ip(&format!("netns add {switch}"));
        ip(&format!("-n {switch} link add name switch up type bridge"));
        for index in 0..PROCESSES {
            let host = own.name(index);
            ip(&format!("netns add {host}"));
            ip(&format!("-n {switch} link add port{index} type veth peer name eth0 netns {host}"));
            ip(&format!("-n {switch} link set port{index} master switch up"));
            ip(&format!("-n {host} address add {}/24 dev eth0", address(index)));
            ip(&format!("-n {host} link set eth0 up"));
            ip(&format!("-n {host} link set lo up"));
        }
        own
    }

    fn name(&self, index: usize) -> String {
        format!("{}-{index}", self.prefix)
    }
}

impl Network for Namespaces {
    fn start(&self, command: Command, index: usize) -> Process {
        let enter = format!(r#"set -- ip netns exec {} "$@""#, self.name(index));
        Process::start(&mut with_limit(&enter, &self.hosts.join(command, index)))
    }

    fn cuts(&self) -> &[&'static str] {
        &["from all", "from one", "deaf", "reset"]
    }

    fn cut(&self, how: &str, index: usize, meanwhile: &dyn Fn()) {
        let nft = |command: &str| ip(&format!("netns exec {} nft {command}", self.name(index)));
        let other = address((index + 1) % PROCESSES);
        let rules = match how {
            "from all" => vec!["input drop".to_owned(), "output drop".to_owned()],
            "from one" => vec![
                format!("input ip saddr {other} drop"),
                format!("output ip daddr {other} drop"),
            ],
            "deaf" => vec!["input drop".to_owned()],
            _ => vec!["input meta l4proto tcp reject with tcp reset".to_owned()],
        };
        nft("add table ip cut");
        for hook in ["input", "output"] {
            nft(&format!("add chain ip cut {hook} {{ type filter hook {hook} priority 0 ; }}"));
        }
        rules.iter().for_each(|rule| nft(&format!("add rule ip cut {rule}")));
        meanwhile();
        nft("delete table ip cut");
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        for index in 0..=PROCESSES {
            Command::new("ip").args(["netns", "delete", &self.name(index)]).status().ok();
        }
    }
}
