//! Decides how each member runs, and where the chain is cut into segments.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::inline::{self, Body, CONTEXT_SLOT, Rewrite};
use crate::profile::{Calls, Profile, charged};
use crate::{Error, Hook, Member, Problem, SEGMENT_ARRAY};

const MAX_MAPS: usize = 64;
const MAX_FUNCTIONS: usize = 256;
const MAX_FRAMES: u32 = 8;
const MAX_STACK: u32 = 512;
/// The frames above a function that makes a tail call must stay under this.
const TAIL_CALL_STACK: u32 = 256;
const MAX_TAIL_CALLS: usize = 33;
/// Far more than any hook has, and few enough for a jump to cross their tests.
const MAX_VERDICTS: usize = 256;
/// The kernel's budget is a million; a member can cost more in a chain than it did alone.
const MAX_VERIFIER_COST: u64 = 800_000;
/// The kernel copies a whole program for each instruction that it patches, so its time grows with
/// the square of the length. Past this length a tail call is the better price.
const QUICK_LENGTH: usize = 4096;
/// Segments grow past `QUICK_LENGTH` rather than number many more than this.
const QUICK_SEGMENTS: usize = 8;

/// How a member runs, from the cheapest way to the one that asks least of the member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Its entry function is part of the segment's.
    Inlined,
    /// It is a global function of the segment. The verifier assumes nothing about the result of
    /// one, so it cannot prune the test of a verdict that came from a tail call.
    Called,
    /// It stays a program of its own, reached by a tail call from a global function.
    Separate,
}

#[derive(Debug)]
pub(crate) struct Placed {
    pub member: Member,
    pub profile: Profile,
    pub form: Form,
}

#[derive(Debug)]
pub(crate) enum Form {
    Inlined(Body),
    Called,
    Separate,
}

/// The arrangement of one chain.
#[derive(Debug)]
pub struct Plan {
    pub(crate) hook: Hook,
    pub(crate) members: Vec<Placed>,
    segments: Vec<Range<usize>>,
}

impl Plan {
    pub fn new(hook: Hook, members: Vec<Member>) -> Result<Self, Error> {
        let count = members.len();
        let place = |(index, member)| {
            Placed::new(hook, member, index + 1 == count)
                .map_err(|problem| Error { member: index, problem })
        };
        let members = members.into_iter().enumerate().map(place);
        let mut plan =
            Self { hook, members: members.collect::<Result<_, _>>()?, segments: Vec::new() };

        // Tail calls are spent on a quicker load only if no member could miss them.
        if !plan.members.iter().any(|m| m.profile.makes_tail_calls) {
            let length: usize = plan.members.iter().map(|m| m.member.code.len()).sum();
            plan.cut(QUICK_LENGTH.max(length / QUICK_SEGMENTS));
            if plan.check_tail_calls().is_ok() {
                return Ok(plan);
            }
        }
        plan.cut(usize::MAX);
        plan.check_tail_calls()?;
        Ok(plan)
    }

    /// The members of each segment.
    pub fn segments(&self) -> &[Range<usize>] {
        &self.segments
    }

    pub fn placement(&self, member: usize) -> Placement {
        match self.members[member].form {
            Form::Inlined(_) => Placement::Inlined,
            Form::Called => Placement::Called,
            Form::Separate => Placement::Separate,
        }
    }

    /// Rearranges a segment that the kernel refused: cuts it in two or, if it has one member, moves
    /// that to the next [`Placement`]. What other segments link to stays the same.
    pub fn loosen(&mut self, segment: usize) -> Result<(), Error> {
        let Range { start, end } = self.segments[segment];
        if end - start > 1 {
            let middle = start.midpoint(end);
            self.segments[segment].end = middle;
            self.segments.insert(segment + 1, middle..end);
        } else {
            let form = &mut self.members[start].form;
            *form = match form {
                Form::Inlined(_) => Form::Called,
                Form::Called => Form::Separate,
                Form::Separate => {
                    return Err(Error { member: start, problem: Problem::Refused });
                }
            };
        }
        self.check_tail_calls()
    }

    fn cut(&mut self, max_length: usize) {
        self.segments.clear();
        let mut usage = Usage::default();
        for (index, placed) in self.members.iter().enumerate() {
            let is_last = index + 1 == self.members.len();
            usage.add(placed, is_last);
            let has_room = usage.fits(is_last)
                && usage.verifier_cost <= MAX_VERIFIER_COST
                && usage.length <= max_length;
            match self.segments.last_mut() {
                Some(segment) if has_room => segment.end += 1,
                _ => {
                    self.segments.push(index..index + 1);
                    usage = Usage::default();
                    usage.add(placed, is_last);
                }
            }
        }
    }

    /// A tail call past the limit falls through, which a filter may take to mean "pass". So each
    /// member that makes tail calls must be left at least one.
    fn check_tail_calls(&self) -> Result<(), Error> {
        let mut calls = 0;
        for segment in &self.segments {
            for member in segment.clone() {
                let placed = &self.members[member];
                calls += usize::from(member > 0 && member == segment.start)
                    + usize::from(matches!(placed.form, Form::Separate))
                    + usize::from(placed.profile.makes_tail_calls);
                if calls > MAX_TAIL_CALLS {
                    return Err(Error { member, problem: Problem::TailCalls });
                }
            }
        }
        Ok(())
    }
}

impl Placed {
    /// Takes the cheapest form that is right for the member and fits a segment of its own.
    fn new(hook: Hook, mut member: Member, is_last: bool) -> Result<Self, Problem> {
        member.proceed_on.sort_unstable();
        member.proceed_on.dedup();
        if member.proceed_on.len() > MAX_VERDICTS {
            return Err(Problem::Verdicts);
        }
        let profile = Profile::of(&member.code)?;
        let mut forms = Vec::new();
        if !member.standalone && !profile.immovable {
            let how =
                Rewrite { spare_context: !is_last, catch_exits: !is_last || hook == Hook::Tc };
            let escapes = how.catch_exits && profile.leaves_early;
            if !escapes && !profile.uses_may_goto {
                let entry = &member.code[profile.functions[0].clone()];
                forms.extend(inline::rewrite(entry, how).map(Form::Inlined));
            }
            forms.push(Form::Called);
        }

        let mut placed = Self { member, profile, form: Form::Separate };
        for form in forms.into_iter().chain([Form::Separate]) {
            placed.form = form;
            let mut usage = Usage::default();
            usage.add(&placed, is_last);
            if usage.fits(is_last) {
                break;
            }
        }
        Ok(placed)
    }
}

/// What the members of one segment take from the kernel's limits.
#[derive(Default)]
struct Usage {
    stack: Calls,
    maps: BTreeSet<i32>,
    subprograms: usize,
    length: usize,
    verifier_cost: u64,
    gpl: bool,
    not_gpl: bool,
}

impl Usage {
    fn add(&mut self, placed: &Placed, is_last: bool) {
        let Placed { member, profile, .. } = placed;
        let (stack, entry) = (&mut self.stack, profile.entry);
        let slot = if is_last { 0 } else { CONTEXT_SLOT as u32 };
        stack.frame = stack.frame.max(slot);
        match placed.form {
            Form::Inlined(_) => {
                stack.frame = stack.frame.max(slot + entry.frame);
                stack.below = stack.below.max(entry.below);
                stack.frames_below = stack.frames_below.max(entry.frames_below);
                stack.before_tail_call = stack.before_tail_call.max(entry.before_tail_call);
                self.subprograms += profile.functions.len() - 1;
            }
            Form::Called => {
                stack.call(entry);
                self.subprograms += profile.functions.len();
            }
            Form::Separate => {
                stack.call(Calls { tail_calls_itself: true, ..Calls::default() });
                self.subprograms += 1;
                self.maps.insert(SEGMENT_ARRAY);
                return;
            }
        }
        self.maps.extend(&profile.maps);
        self.length += member.code.len();
        // Code that the verifier found dead still counts towards the size limit, also a million.
        self.verifier_cost += u64::from(member.verifier_cost).max(member.code.len() as u64);
        self.gpl |= member.gpl;
        self.not_gpl |= !member.gpl;
    }

    fn fits(&self, ends_chain: bool) -> bool {
        let frame = charged(self.stack.frame);
        let adds_array = !ends_chain && !self.maps.contains(&SEGMENT_ARRAY);
        let before_tail_call = self.stack.before_tail_call;
        frame + self.stack.below <= MAX_STACK
            && before_tail_call.is_none_or(|bytes| frame + bytes < TAIL_CALL_STACK)
            && self.stack.frames_below < MAX_FRAMES
            && self.maps.len() + usize::from(adds_array) <= MAX_MAPS
            && self.subprograms < MAX_FUNCTIONS
            && !(self.gpl && self.not_gpl)
    }
}
