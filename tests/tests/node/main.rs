//! The package, the image and the manifests that we ship, on a real kubelet and containerd.
//!
//! It is one test, since its steps share one boot and each builds on the last.

mod cluster;
mod counting;
mod install;
mod pods;
mod probing;
mod tenants;

use std::time::Instant;

use cluster::Cluster;

macro_rules! steps {
    ($cluster:expr, $($step:path),* $(,)?) => {$(
        let start = Instant::now();
        $step($cluster);
        eprintln!("{}: {:.0?}", stringify!($step), start.elapsed());
    )*};
}

#[test]
fn a_real_node() {
    let cluster = Cluster::start();
    steps!(
        &cluster,
        install::with_the_service_and_systemd_cgroups,
        counting::the_manuals_steps_count_one_pods_packets,
        counting::deleting_the_sync_pod_misses_no_packet,
        probing::probes_and_cgroup_hooks_follow_restarts,
        tenants::a_tenant_gets_neither_the_hosts_network_nor_foreign_maps,
        install::removal_leaves_no_program_and_no_mount,
        install::with_the_daemon_in_a_container_and_cgroupfs,
        counting::the_manuals_steps_count_one_pods_packets,
        counting::deleting_the_sync_pod_misses_no_packet,
        probing::probes_and_cgroup_hooks_follow_restarts,
        probing::a_probe_with_no_container_is_in_the_nodes_own_files,
    );
}
