//! Limits a uprobe to the processes of a cgroup, for which the kernel has no filter.
//!
//! The cgroup comes with each link, in the upper half of its cookie, so one program serves them all.
//! Half an id is enough: no two living cgroups have the same lower half.

use bpf::ProgramDefinition;
use bpfapp_fuse::Instruction;
use bpfapp_fuse::instruction::{op, pseudo};
use libbpf_sys as c;

const DEEPEST_LEVEL: i32 = 255;
const SHIFT_RIGHT: u8 = 0x70;
const JUMP_IF_AT_MOST: u8 = 0xb0;

/// The cookie of a link that fires in the cgroup with this id, and in those below it.
pub fn cgroup_cookie(id: u64) -> u64 {
    id << 32
}

/// A program's code and its records, behind the test.
pub struct Tested {
    pub code: Vec<Instruction>,
    pub functions: Vec<[u32; 2]>,
    pub lines: Vec<[u32; 4]>,
}

fn test() -> [Instruction; 14] {
    let [context, wanted, level] = [6, 7, 8];
    let copy = |to, from| Instruction::new(op::ALU64 | op::MOV | op::X, to, from, 0, 0);
    let call = |helper: u32| Instruction::call(pseudo::HELPER, helper as i32);
    [
        copy(context, 1),
        call(c::BPF_FUNC_get_attach_cookie),
        copy(wanted, 0),
        Instruction::new(op::ALU64 | SHIFT_RIGHT, wanted, 0, 0, 32),
        Instruction::set(level, 0),
        // From the root down to the process's own cgroup, below which the id is zero.
        copy(1, level),
        call(c::BPF_FUNC_get_current_ancestor_cgroup_id),
        Instruction::new(op::JMP | op::JEQ, 0, 0, 3, 0),
        Instruction::new(op::JMP32 | op::JEQ | op::X, 0, wanted, 4, 0),
        Instruction::add(level, 1),
        Instruction::new(op::JMP | JUMP_IF_AT_MOST, level, 0, -6, DEEPEST_LEVEL),
        Instruction::set(0, 0),
        Instruction::EXIT,
        copy(1, context),
    ]
}

/// Jumps and calls are relative, so only the records need to move.
pub fn put_before(program: &ProgramDefinition) -> Tested {
    fn moved<const N: usize>(records: &[[u32; N]], by: usize) -> Vec<[u32; N]> {
        let mut records = records.to_vec();
        records.iter_mut().skip(1).for_each(|record| record[0] += by as u32);
        records
    }
    let test = test();
    Tested {
        code: [&test, program.code].concat(),
        functions: moved(program.functions, test.len()),
        lines: moved(program.lines, test.len()),
    }
}
