//! How plans meet the kernel's limits, and what a chain does when its own tail calls fail.

use bpfapp_fuse::instruction::{FRAME_POINTER, TAIL_CALL_HELPER, op, pseudo};
use bpfapp_fuse::{Hook, Instruction, Member, Placement, Plan, Problem};

use crate::machine::{Memory, Programs};

/// Runs `body`, and passes.
fn member(body: impl IntoIterator<Item = Instruction>) -> Member {
    let pass = [Instruction::set(0, 2), Instruction::EXIT];
    Member {
        code: body.into_iter().chain(pass).collect(),
        proceed_on: vec![1, 2],
        ..Member::default()
    }
}

fn with_maps(maps: std::ops::Range<i32>) -> Member {
    member(maps.flat_map(|map| Instruction::wide_load(1, pseudo::MAP, map, 0)))
}

fn with_stack(bytes: i16) -> Member {
    let code = op::STX | op::MEM | op::DW;
    member([Instruction::new(code, FRAME_POINTER, 1, -bytes, 0)])
}

fn with_tail_call() -> Member {
    member([Instruction::call(pseudo::HELPER, TAIL_CALL_HELPER)])
}

fn plan(members: impl IntoIterator<Item = Member>) -> Plan {
    Plan::new(Hook::Xdp, members.into_iter().collect()).unwrap()
}

#[test]
fn the_glue_is_a_test_for_each_verdict_and_a_load() {
    let length = |count| plan(vec![member([]); count]).link(0).code.len();
    // A member here has two instructions, and proceeds on two verdicts.
    assert_eq!(length(1), 2);
    assert_eq!(length(11) - length(10), 2 + 2 + 1);
}

#[test]
fn a_segment_has_64_maps_counting_the_one_that_leads_on() {
    let counters = |count| plan((1..=count).map(|map| with_maps(map..map + 1)));
    assert_eq!(counters(64).segments().len(), 1);
    assert_eq!(counters(65).segments(), [0..63, 63..65]);
    assert_eq!(plan(vec![with_maps(1..60); 10]).segments().len(), 1);

    let full = plan([with_maps(1..65), with_maps(1..65)]);
    assert_eq!(full.placement(0), Placement::Separate);
    assert_eq!(full.placement(1), Placement::Inlined);
}

#[test]
fn a_full_stack_leaves_room_for_the_context_only_at_the_end() {
    let plan = plan([504, 512, 512].map(with_stack));
    let placements = [0, 1, 2].map(|member| plan.placement(member));
    let expected = [Placement::Inlined, Placement::Separate, Placement::Inlined];
    assert_eq!(placements, expected);
}

#[test]
fn a_tail_call_shares_no_segment_with_a_deep_frame() {
    let around = |bytes| plan([with_stack(bytes), with_tail_call(), member([])]);
    assert_eq!(around(216).segments().len(), 1);
    assert_eq!(around(224).segments(), [0..1, 1..3]);
    assert_eq!(around(216).placement(1), Placement::Called);
}

#[test]
fn the_member_that_would_find_no_tail_call_left_is_refused() {
    assert_eq!(plan(vec![with_tail_call(); 33]).segments().len(), 1);
    let error = Plan::new(Hook::Xdp, vec![with_tail_call(); 40]).unwrap_err();
    assert_eq!((error.member, error.problem), (33, Problem::TailCalls));
}

#[test]
fn refusals_end_with_the_member_named() {
    let mut plan = plan([member([]), member([])]);
    plan.loosen(0).unwrap();
    assert_eq!(plan.segments(), [0..1, 1..2]);
    for placement in [Placement::Called, Placement::Separate] {
        plan.loosen(1).unwrap();
        assert_eq!(plan.placement(1), placement);
    }
    let error = plan.loosen(1).unwrap_err();
    assert_eq!((error.member, error.problem), (1, Problem::Refused));
}

#[test]
fn a_failed_tail_call_drops_even_if_the_member_proceeds_on_drops() {
    for (hook, drop) in [(Hook::Xdp, 1), (Hook::Tc, 2)] {
        let (mut separate, mut other_licence) = (member([]), member([]));
        (separate.standalone, other_licence.gpl) = (true, true);
        for first in [separate, other_licence] {
            let code = Plan::new(hook, vec![first, member([])]).unwrap().link(0).code;
            assert_eq!(Memory::default().run(&code, &Programs::new()), drop);
        }
    }
}
