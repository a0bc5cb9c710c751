//! The machine that `after_reboot` boots.

use bpfapp_tests::*;

use crate::machine::*;

#[test]
fn a_firewall_is_kept_for_the_next_boot() {
    assert_guest();
    // One is applied, so that it runs from its copy and not from the work tree.
    files::put("/tmp/wan0.toml", App::guard(Hook::Xdp, "wan*").to_string());
    out("bpfappctl apply /tmp/wan0.toml");
    save("harmful", guard("wan*").tag(2));
    out("bpfappctl reload");
    std::fs::write("/job/append", "bpfapp.disable=harmful").unwrap();
    // Slower than systemd-networkd, so that only their ordering can put it first.
    files::put(
        "/etc/systemd/system/bpfappd.service.d/slow.conf",
        "[Service]\nExecStartPre=sleep 8\n",
    );
    out("systemctl enable --no-reload link-log systemd-networkd bound@wan0");
    assert!(status("wan0")["files"][0].as_str().unwrap().starts_with("/etc/"));
}
