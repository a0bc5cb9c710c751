//! The fuser's output, run by a small interpreter, against its members run one by one.

mod generate;
mod limits;
mod machine;

use bpfapp_fuse::{Hook, Instruction, Member, Placement, Plan, SEGMENT_ARRAY, member_slot};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use generate::{PACKET_BYTES, Random, World};
use machine::{Memory, Programs};

const PROGRAMS: i32 = 1000;

/// Gives the first segment, and puts the rest of the chain in `programs`.
fn install(plan: &Plan, members: &[Member], programs: &mut Programs) -> Vec<Instruction> {
    for segment in 1..plan.segments().len() {
        let linked = plan.link(segment);
        programs.insert((SEGMENT_ARRAY, linked.slot.unwrap()), linked.code);
    }
    for (index, member) in members.iter().enumerate() {
        if plan.placement(index) == Placement::Separate {
            programs.insert((SEGMENT_ARRAY, member_slot(index)), member.code.clone());
        }
    }
    plan.link(0).code
}

fn one_by_one(hook: Hook, members: &[Member], memory: &mut Memory, programs: &Programs) -> i32 {
    let mut verdict = 0;
    for member in members {
        verdict = memory.run(&member.code, programs);
        if !member.proceed_on.contains(&verdict) {
            return verdict;
        }
    }
    if hook == Hook::Tc { -1 } else { verdict }
}

fn random_members(random: &mut Random, hook: Hook, count: usize) -> Vec<Member> {
    let member = |index| {
        let world = World { hook, history: 1 + index as i32, programs: Some(PROGRAMS) };
        Member {
            code: generate::program(random, world),
            proceed_on: random.proceed_on(hook),
            gpl: random.below(20) != 0,
            verifier_cost: *random.pick(&[100, 100, 100, 300_000]),
            standalone: random.below(20) == 0,
        }
    };
    (0..count).map(member).collect()
}

fn hook() -> impl Strategy<Value = Hook> {
    prop_oneof![Just(Hook::Xdp), Just(Hook::Tc)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_chain_does_what_its_members_do(
        hook in hook(),
        count in 1..14usize,
        refusals in 0..5,
        seed: u64,
    ) {
        let random = &mut Random(seed);
        let members = random_members(random, hook, count);
        let mut plan = Plan::new(hook, members.clone()).unwrap();
        for _ in 0..refusals {
            let segment = random.below(plan.segments().len() as u64) as usize;
            let first = plan.segments()[segment].start;
            if plan.placement(first) != Placement::Separate {
                plan.loosen(segment).unwrap();
            }
        }
        let mut programs = Programs::new();
        for slot in 0..2 {
            let world = World { hook, history: 999, programs: None };
            programs.insert((PROGRAMS, slot), generate::program(random, world));
        }
        let chain = install(&plan, &members, &mut programs);

        for _ in 0..8 {
            let length = PACKET_BYTES + random.below(20);
            let packet: Vec<_> = (0..length).map(|_| random.below(256) as u8).collect();
            let mut expected = Memory::with_packet(&packet);
            let mut actual = expected.clone();
            let verdict = one_by_one(hook, &members, &mut expected, &programs);
            prop_assert_eq!(actual.run(&chain, &programs), verdict);
            prop_assert_eq!(actual, expected);
        }
    }

    #[test]
    fn functions_begin_where_calls_lead(hook in hook(), count in 1..14usize, seed: u64) {
        let plan = Plan::new(hook, random_members(&mut Random(seed), hook, count)).unwrap();
        for segment in 0..plan.segments().len() {
            let linked = plan.link(segment);
            let calls = linked.code.iter().enumerate().filter_map(|(at, i)| i.function_target(at));
            let mut targets: Vec<_> = calls.chain([0]).collect();
            targets.sort();
            targets.dedup();
            prop_assert_eq!(Vec::from_iter(linked.functions.iter().map(|f| f.start)), targets);
        }
    }

    #[test]
    fn damaged_code_causes_no_panic(hook in hook(), seed: u64) {
        let random = &mut Random(seed);
        let mut members = random_members(random, hook, 2);
        let damaged = random.below(2) as usize;
        let code = &mut members[damaged].code;
        for _ in 0..3 {
            let at = random.below(code.len() as u64) as usize;
            let mut bytes = code[at].to_bytes();
            bytes[random.below(8) as usize] = random.below(256) as u8;
            code[at] = Instruction::from_bytes(bytes);
        }
        match Plan::new(hook, members) {
            Ok(plan) => prop_assert!(!plan.link(0).code.is_empty()),
            Err(error) => prop_assert_eq!(error.member, damaged),
        }
    }
}
