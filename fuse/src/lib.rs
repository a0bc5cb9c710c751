//! Links several XDP or TC programs into one: instructions in, instructions out.
//!
//! A [`Plan`] decides how each member runs and where the chain is cut into segments;
//! [`Plan::link`] then gives the instructions of a segment. Nothing here touches the kernel.
//! The plan rests on estimates, so the verifier has the last word: when it refuses a segment,
//! [`Plan::loosen`] arranges the same members in a way that asks less of it. No estimate bears on
//! what a chain does, only on whether it loads.

mod inline;
pub mod instruction;
mod link;
mod plan;
mod profile;

pub use instruction::Instruction;
pub use link::{Function, Linked, Origin, SEGMENT_ARRAY, member_slot};
pub use plan::{Placement, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Xdp,
    Tc,
}

/// One program of a chain. The kernel must have accepted it alone.
#[derive(Clone, Debug, Default)]
pub struct Member {
    /// The entry function, then its subprograms. Maps go by any nonzero number that is the same
    /// in all members.
    pub code: Vec<Instruction>,
    /// The verdicts after which the next member runs.
    pub proceed_on: Vec<i32>,
    /// Whether the kernel counts its licence as compatible with the GPL.
    pub gpl: bool,
    /// How many instructions the verifier processed to accept it.
    pub verifier_cost: u32,
    /// It depends on being a whole program, in a way that its instructions do not show.
    pub standalone: bool,
}

/// Why a member cannot be linked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    pub member: usize,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("its instruction {0} leads outside its function; load the program again")]
    Malformed(usize),
    #[error("it proceeds on more than 256 verdicts; list only those that it returns")]
    Verdicts,
    #[error(
        "with it, the chain needs more than the 33 tail calls that the kernel allows a packet; \
         take a program that makes tail calls, or a large one, off this hook"
    )]
    TailCalls,
    #[error("the kernel refuses it in every form that a chain can give it")]
    Refused,
}
