//! Installing and upgrading. `after_reboot` purges.

use crate::machine::*;

#[test]
fn it_is_enabled_started_and_documented() {
    assert_guest();
    assert_eq!(out("systemctl is-enabled bpfappd; systemctl is-active bpfappd"), "enabled\nactive");
    sh("dpkg --listfiles bpfapp").says(&[
        "/usr/share/man/man1/bpfappd.1.gz",
        "/usr/share/man/man1/bpfappctl-apply.1.gz",
        "/usr/share/bash-completion/completions/bpfappctl",
        "/usr/share/doc/bpfapp/drop-ins.md",
    ]);
    sh("dpkg-query --show --showformat '${Depends}' bpfapp").says(&["libc6", "libelf1"]);
}

#[test]
fn an_upgrade_under_traffic_lets_nothing_through() {
    let mut machine = Machine::take();
    let wire = machine.wire("upgraded");
    save("second", guard("upgraded").tag(2));
    let before = run("upgraded", guard("upgraded"));
    out("systemctl start bound@upgraded");
    let (old, service) = (daemon(), property("bound@upgraded", "InvocationID"));
    let traffic = wire.traffic();
    out(format!("dpkg --install {}", package(2)));
    let seen = traffic.saw_only(&[&[2, 1]]);

    assert_ne!(daemon(), old);
    assert_eq!(out(format!("readlink /proc/{}/exe", daemon().0)), "/usr/bin/bpfappd");
    assert_eq!(status("upgraded"), before);
    assert_eq!(map("second", "hits").number(bpfapp_tests::BLOCKED.into()), seen.sent);
    assert_eq!(property("bound@upgraded", "InvocationID"), service);
}
