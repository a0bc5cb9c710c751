//! Chains of compiled programs against their members run one by one.

use bpfapp_loader::{Cause, ChainMember, Hook, Subject, proceeds_alone_on};
use bpfapp_object::Loader;
use libbpf_rs::{MapCore, MapFlags, MapHandle, ProgramHandle};

use crate::compare::{Candidate, Pool, drop_verdict, on, packet, usual_verdicts};
use crate::kernel::{self, Packet};
use crate::rig::{Application, HOOKS, LOADERS, Rig, built, fixture, xdp_tools};

fn member(hook: Hook, application: &Application, name: &str) -> ChainMember {
    ChainMember { blueprint: application.blueprint(name), proceed_on: usual_verdicts(hook) }
}

/// Gives xdp-filter a rule for a port and one for an address.
fn with_rules(filter: Application) -> Application {
    let rules = [("filter_ports", [1, 0, 0, 0]), ("filter_ipv4", [192, 0, 2, 1])];
    for (name, key) in rules.iter().filter(|rule| filter.request.maps.contains_key(rule.0)) {
        let all_directions_and_protocols = 0xfu64.to_ne_bytes().to_vec();
        let values = vec![all_directions_and_protocols; libbpf_rs::num_possible_cpus().unwrap()];
        filter.map(name).update_percpu(key, &values, MapFlags::ANY).unwrap();
    }
    filter
}

fn add_examples(pool: &mut Pool) {
    for name in ["counter", "firewall", "rust/counter"] {
        pool.add_with(|rig| rig.application(&built(name), |_| true).loaded());
    }
    pool.add_with(|rig| {
        let mut filter = rig.application(&built("rust/filter"), |_| true);
        filter.set_global("PORT", &0x200u16.to_ne_bytes());
        filter.loaded()
    });
}

#[test]
fn real_objects() {
    let rig = Rig::new();
    let mut pool = Pool::new(&rig, Hook::Xdp);
    add_examples(&mut pool);
    let filters = ["alw_all", "alw_eth", "alw_ip", "alw_tcp", "alw_udp", "dny_ip", "dny_udp"];
    for (name, loader) in filters.iter().zip(LOADERS.iter().cycle()) {
        let object = xdp_tools(&format!("xdpfilt_{name}"));
        pool.add_with(|rig| with_rules(rig.application(&object, |_| true).by(*loader).loaded()));
    }
    for name in ["xdp-dispatcher", "xdpdump_xdp", "xsk_def_xdp_prog"] {
        pool.add_with(|rig| rig.application(&xdp_tools(name), |_| true).loaded());
    }
    pool.compare_random(20, 8);
    assert!(pool.verdicts.contains(&1) && pool.verdicts.contains(&2));
}

fn random_fixtures(hook: Hook) {
    let rig = Rig::new();
    let mut pool = Pool::new(&rig, hook);
    add_examples(&mut pool);
    for loader in LOADERS {
        pool.add(&fixture("packet"), loader);
        pool.add(&fixture("calls"), loader);
    }
    pool.add(&fixture("tail"), Loader::Libbpf);
    pool.add_with(|rig| {
        let closed = |name: &str| name.starts_with("closed");
        rig.application(&fixture("proprietary"), closed).loaded()
    });

    // Each is alone, first and last at least once.
    for index in 0..pool.candidates.len() {
        let member = (index, usual_verdicts(hook));
        pool.compare(std::slice::from_ref(&member), 16);
        pool.compare(&[member.clone(), (0, usual_verdicts(hook)), member], 32);
    }
    pool.compare_random(50, 10);
    assert!(pool.verdicts.len() > 6, "{:?}", pool.verdicts);
}

#[test]
fn random_xdp_fixtures() {
    random_fixtures(Hook::Xdp);
}

#[test]
fn random_tc_fixtures() {
    random_fixtures(Hook::Tc);
}

#[test]
fn ordinary_members_are_inlined_in_one_segment() {
    let rig = Rig::new();
    for (hook, loader) in HOOKS.into_iter().flat_map(|h| LOADERS.map(|l| (h, l))) {
        let mut pool = Pool::new(&rig, hook);
        pool.add(&fixture("packet"), loader);
        pool.add(&fixture("calls"), loader);
        let names = "move_head static_calls global_calls callbacks timer spin_lock stack_256 \
                     redirect eight_frames move_tail rewrite";
        let names: Vec<_> = names.split(' ').collect();
        let chain = pool.compare_named(&names[..8]);
        assert_eq!(chain.loaded.inlined, [true; 8]);
        assert_eq!(chain.loaded.segments, 1);
        assert!(!chain.directory.join("segments").exists());
        assert_eq!(pool.compare_named(&names[7..]).loaded.inlined, [true; 4]);

        let deep = pool.compare_named(&["stack_504", "stack_512", "deep_callee", "stack_512"]);
        assert_eq!(deep.loaded.inlined, [true, false, true, true]);
    }
}

#[test]
fn a_drop_by_a_tail_called_program_ends_the_chain() {
    let rig = Rig::new();
    for hook in HOOKS {
        let mut pool = Pool::new(&rig, hook);
        pool.add(&fixture("tail"), Loader::Libbpf);
        for name in ["tail_call", "nested_tail_call", "deep_tail_call"] {
            pool.verdicts.clear();
            let chain = pool.compare_named(&[name, "passer"]);
            assert_eq!(chain.loaded.inlined, [false, true]);
            assert!(pool.verdicts.contains(&drop_verdict(hook)), "{name}");
            assert_eq!(pool.verdicts.len(), 2, "{name}");
        }
        pool.compare_named(&["tail_call"; 33]);
    }
}

#[test]
fn a_hundred_members_from_both_loaders() {
    let rig = Rig::new();
    for hook in HOOKS {
        let mut pool = Pool::new(&rig, hook);
        let (objects, name) = ([built("counter"), built("rust/counter")], on(hook, "count"));
        for object in objects.iter().cycle().take(100) {
            pool.add_with(|rig| rig.application(object, |n| n == name).loaded());
        }
        let members: Vec<_> = (0..100).map(|i| (i, usual_verdicts(hook))).collect();
        let (all, ten) = (pool.compare(&members, 5), pool.compare(&members[..10], 5));
        pool.compare_maps();
        assert_eq!((all.loaded.inlined, all.loaded.segments), (vec![true; 100], 3));

        let forty = pool.compare(&members[..40], 1);
        let cost = |chain: &crate::rig::Chain| kernel::program_info(&chain.program).verified_insns;
        assert!(cost(&forty) < 5 * cost(&ten), "verification is not linear");
    }
}

fn limits(rig: &Rig, hook: Hook, names: &[&str]) -> Application {
    let wanted = |name: &str| names.iter().any(|wanted| on(hook, wanted) == name);
    rig.application(&fixture("limits"), wanted).loaded()
}

#[test]
fn limits_on_maps_functions_and_licences_are_met_by_segments() {
    let rig = Rig::new();
    for hook in HOOKS {
        let mut pool = Pool::new(&rig, hook);
        let names = ["low_maps", "high_maps", "all_maps", "many_functions"];
        pool.add_with(|rig| limits(rig, hook, &names));
        assert_eq!(pool.compare_named(&["low_maps", "high_maps"]).loaded.segments, 2);
        let full = pool.compare_named(&["all_maps", "low_maps", "all_maps"]);
        assert_eq!(full.loaded.inlined, [false, true, true]);
        assert_eq!(pool.compare_named(&["many_functions"; 3]).loaded.segments, 2);

        pool.add_with(|rig| {
            let closed = |name: &str| name.starts_with("closed");
            rig.application(&fixture("proprietary"), closed).loaded()
        });
        let mixed = pool.compare_named(&["closed", "closed", "low_maps"]);
        assert_eq!(mixed.loaded.segments, 2);
        assert_eq!(kernel::program_info(&mixed.program).gpl_compatible(), 0);
    }
}

#[test]
fn an_exit_beyond_a_jump_s_reach_makes_a_function() {
    let rig = Rig::new();
    let mut pool = Pool::new(&rig, Hook::Tc);
    pool.add_with(|rig| limits(rig, Hook::Tc, &["long_body"]));
    assert_eq!(pool.compare_named(&["long_body"]).loaded.inlined, [false]);
    assert_eq!(pool.verdicts.len(), 2);
}

#[test]
fn the_verifier_s_budget_is_met_by_segments() {
    let rig = Rig::new();
    let mut pool = Pool::new(&rig, Hook::Xdp);
    pool.add_with(|rig| limits(rig, Hook::Xdp, &["costly"]));
    // Recent verifiers see through the fixture, and then there is nothing to cut.
    let is_costly = kernel::program_info(&pool.candidates[0].alone).verified_insns > 333_333;
    assert!(is_costly || kernel::version() > (6, 12));
    let segments = if is_costly { 2 } else { 1 };
    assert_eq!(pool.compare_named(&["costly"; 3]).loaded.segments, segments);

    // With its cost understated, the verifier itself has to refuse the first plan.
    let mut blueprint = bpfapp_loader::note::read_by_id(pool.candidates[0].blueprint).unwrap();
    let field = b"\"verifier_cost\":";
    let at = blueprint.windows(field.len()).position(|w| w == field).unwrap() + field.len();
    let digits = blueprint[at..].iter().take_while(|b| b.is_ascii_digit()).count();
    blueprint[at..at + digits - 1].fill(b' ');
    let pin = rig.directory().join("blueprint");
    bpf::pin(bpfapp_loader::note::create(&blueprint).unwrap(), &pin).unwrap();
    pool.candidates[0].blueprint = crate::rig::map_id(&MapHandle::from_pinned_path(pin).unwrap());
    assert_eq!(pool.compare_named(&["costly"; 3]).loaded.segments, segments);
}

#[test]
fn recent_features_work_in_chains_or_are_refused_alone() {
    let features = [
        ("kfuncs", "allocate", (6, 2), false),
        ("dynptr", "dynptr", (6, 4), true),
        ("kfuncs", "exception", (6, 7), false),
        ("dynptr", "may_goto", (6, 9), false),
    ];
    let rig = Rig::new();
    for hook in HOOKS {
        for (object, name, since, inlined) in features {
            let application =
                |rig: &Rig| rig.application(&fixture(object), |n| n == on(hook, name));
            if kernel::version() < since {
                let error = application(&rig).try_load().expect_err(name);
                assert_eq!(error.cause, Cause::Refused, "{name}: {error}");
                continue;
            }
            println!("{name} on {hook:?}");
            let mut pool = Pool::new(&rig, hook);
            pool.add_with(|rig| application(rig).loaded());
            pool.add(&fixture("calls"), Loader::Libbpf);
            pool.compare_named(&[name]);
            let chain = pool.compare_named(&["global_calls", name, name, "static_calls"]);
            assert_eq!(chain.loaded.inlined, [true, inlined, inlined, true], "{name}");
        }
    }
}

#[test]
fn kfuncs_of_a_module() {
    kernel::load_conntrack();
    let rig = Rig::new();
    for hook in HOOKS {
        let mut pool = Pool::new(&rig, hook);
        pool.add(&fixture("conntrack"), Loader::Libbpf);
        let chain = pool.compare_named(&["conntrack", "conntrack"]);
        assert_eq!(chain.loaded.inlined, [true, true]);
    }
}

#[test]
fn frags_members_see_all_of_a_large_packet() {
    let rig = Rig::new();
    let mut pool = Pool::new(&rig, Hook::Xdp);
    pool.add(&fixture("frags"), Loader::Aya);
    pool.add(&fixture("frags"), Loader::Libbpf);
    pool.add(&fixture("tail_frags"), Loader::Libbpf);
    let members: Vec<_> = (0..pool.candidates.len())
        .filter(|&index| pool.candidates[index].name != "dropper_xdp")
        .map(|index| (index, vec![2]))
        .collect();
    let chain = pool.compare(&members, 8);
    for _ in 0..16 {
        let mut large = packet(&mut pool.random);
        large.resize(9000, large[50]);
        pool.compare_packet(&chain, &members, large, "frags");
    }
    pool.compare_maps();
    assert!(pool.verdicts.contains(&2));
}

#[test]
fn a_chain_takes_frags_only_if_every_member_does() {
    let rig = Rig::new();
    let load = |name| rig.application(&fixture(name), |_| true).loaded();
    let [frags, tail_frags, plain] = ["frags", "tail_frags", "packet"].map(load);
    let [last_byte, full_stack, to_port] =
        ["last_byte", "full_stack", "to_port"].map(|name| member(Hook::Xdp, &frags, name));
    let pass = member(Hook::Xdp, &plain, "pass_xdp");

    // The kernel shows the flag only by which programs may share an array.
    let is_frags = |members| {
        let chain = rig.chain(Hook::Xdp, members).unwrap();
        let fd = std::os::fd::AsRawFd::as_raw_fd(&chain.program).to_ne_bytes();
        let slot = 3u32.to_ne_bytes();
        tail_frags.map("jumps_xdp").update(&slot, &fd, MapFlags::ANY).is_ok()
    };
    assert!(is_frags(vec![full_stack.clone(), last_byte.clone()]));
    assert!(!is_frags(vec![full_stack, last_byte, pass.clone()]));

    for bound in [to_port, member(Hook::Xdp, &tail_frags, "tail_call_xdp")] {
        let error = rig.chain(Hook::Xdp, vec![pass.clone(), bound]).unwrap_err();
        assert_eq!(error.subject, Subject::Member(1));
        assert!(error.message.contains("pass_xdp"), "{error}");
    }
}

#[test]
fn a_failed_segment_call_drops() {
    let rig = Rig::new();
    for hook in HOOKS {
        let plain = rig.application(&fixture("packet"), |_| true).loaded();
        let closed = rig.application(&fixture("proprietary"), |n| n.starts_with("closed")).loaded();
        let mut members = vec![member(hook, &plain, &on(hook, "pass"))];
        members.push(member(hook, &closed, &on(hook, "closed")));
        let chain = rig.chain(hook, members).unwrap();
        let run = || Packet::new(vec![1; 64]).run(hook, &chain.program);
        assert_ne!(run(), drop_verdict(hook));

        let segments = MapHandle::from_pinned_path(chain.directory.join("segments")).unwrap();
        segments.keys().for_each(|slot| drop(segments.delete(&slot)));
        assert_eq!(run(), drop_verdict(hook));
    }
}

#[test]
fn a_chain_is_named_after_its_only_member() {
    let rig = Rig::new();
    let plain = rig.application(&fixture("packet"), |_| true).loaded();
    for (count, name) in [(1, "pass_tc"), (2, "bpfapp_chain")] {
        let chain = rig.chain(Hook::Tc, vec![member(Hook::Tc, &plain, "pass_tc"); count]).unwrap();
        let program = ProgramHandle::from_pinned_path(chain.directory.join("program")).unwrap();
        assert_eq!(program.name(), name);
    }
}

#[test]
fn what_cannot_be_linked_is_refused_by_index() {
    let rig = Rig::new();
    let mut plain = rig.application(&fixture("packet"), |_| true);
    let on_devmap = plain.request.programs.iter_mut().find(|p| p.name == "on_devmap");
    on_devmap.unwrap().companion = Some(plain.directory.join("blueprint-on_devmap"));
    let plain = plain.loaded();
    let tail = rig.application(&fixture("tail"), |_| true).loaded();
    let pass = member(Hook::Xdp, &plain, "pass_xdp");

    let not_a_note = crate::rig::map_id(&plain.map("history"));
    let unfit = [plain.blueprint("pass_tc"), plain.blueprint("on_devmap"), not_a_note]
        .map(|it| (it, Cause::Refused));
    for (blueprint, cause) in unfit.into_iter().chain([(u32::MAX >> 1, Cause::Transient)]) {
        let members = vec![pass.clone(), ChainMember { blueprint, ..pass.clone() }, pass.clone()];
        let error = rig.chain(Hook::Xdp, members).unwrap_err();
        assert_eq!((error.subject, error.cause), (Subject::Member(1), cause));
    }
    let callers = vec![member(Hook::Xdp, &tail, "tail_call_xdp"); 34];
    assert_eq!(rig.chain(Hook::Xdp, callers).unwrap_err().subject, Subject::Member(33));
    assert_eq!(rig.chain(Hook::Xdp, vec![]).unwrap_err().subject, Subject::Object);
}

#[test]
fn a_tc_program_that_is_loaded_as_a_chain_of_one_acts_as_one_and_can_join_others() {
    let (rig, hook) = (Rig::new(), Hook::Tc);
    // Not the usual verdicts, which must then be found in no other chain that it joins.
    let proceed_on = vec![0, 2];
    for (name, loader) in ["packet", "calls"].into_iter().flat_map(|n| LOADERS.map(|it| (n, it))) {
        let load = |proceed_on: Option<&Vec<i32>>| {
            let mut application = rig.application(&fixture(name), |it| it.ends_with("_tc"));
            let programs = application.request.programs.iter_mut();
            programs.for_each(|program| program.proceed_on = proceed_on.cloned());
            application.by(loader).loaded()
        };
        let (plain, linked) = (load(None), load(Some(&proceed_on)));
        let mut pool = Pool::new(&rig, hook);
        pool.add_pair(&plain, &linked);
        let mut chains_of_one = 0;
        for index in 0..pool.candidates.len() {
            let mut chain = pool.compare(&[(index, vec![-1]), (index, usual_verdicts(hook))], 16);
            let Candidate { name, blueprint, .. } = &pool.candidates[index];
            let Some(verdicts) = proceeds_alone_on(bpf::map_by_id(*blueprint).unwrap()).unwrap()
            else {
                continue;
            };
            assert_eq!(verdicts, proceed_on);
            chains_of_one += 1;
            let name = name.clone();
            chain.program = linked.program(&name);
            for _ in 0..32 {
                let packet = packet(&mut pool.random);
                pool.compare_packet(&chain, &[(index, proceed_on.clone())], packet, &name);
            }
        }
        pool.compare_maps();
        assert!(chains_of_one > pool.candidates.len() / 2, "{name}: {chains_of_one}");
    }
}
