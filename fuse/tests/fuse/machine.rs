//! Runs the instructions that the generator and the fuser emit.

use std::collections::BTreeMap;

use bpfapp_fuse::Instruction;
use bpfapp_fuse::instruction::{TAIL_CALL_HELPER, op, pseudo};

use crate::generate::{BYTE, JGT, JSET, MUL, OR, SHIFT_LEFT};

const CONTEXT: u64 = 0x1000;
const PACKET: u64 = 0x2000;
const MAP_VALUES: u64 = 0x10_0000;
const STACKS: u64 = 0x100_0000;
const RUBBISH: u64 = 0xdead_0000_dead_0000;

/// The programs in program arrays, by map and slot.
pub type Programs = BTreeMap<(i32, u32), Vec<Instruction>>;

/// All that a program can change, by address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory(BTreeMap<u64, u8>);

impl Memory {
    pub fn with_packet(packet: &[u8]) -> Self {
        let mut memory = Self((PACKET..).zip(packet.iter().copied()).collect());
        for data in [CONTEXT, CONTEXT + 76] {
            memory.write(data, 4, PACKET);
            memory.write(data + 4, 4, PACKET + packet.len() as u64);
        }
        memory
    }

    fn read(&self, address: u64, size: u64) -> u64 {
        (address..address + size).rev().fold(0, |value, at| {
            let untouched = (MAP_VALUES..STACKS).contains(&at).then_some(&0);
            value << 8 | u64::from(*self.0.get(&at).or(untouched).expect("a wild read"))
        })
    }

    fn write(&mut self, address: u64, size: u64, value: u64) {
        self.0.extend((address..address + size).zip(value.to_le_bytes()));
    }

    /// Runs a program, and gives its verdict.
    pub fn run(&mut self, code: &[Instruction], programs: &Programs) -> i32 {
        self.call(code, 0, CONTEXT, STACKS + 0x1000, programs) as i32
    }

    fn call(
        &mut self,
        code: &[Instruction],
        start: usize,
        argument: u64,
        frame: u64,
        programs: &Programs,
    ) -> u64 {
        let result = self.execute(code, start, argument, frame, programs);
        drop(self.0.split_off(&(frame - 0x800)));
        result
    }

    fn execute(
        &mut self,
        code: &[Instruction],
        mut next: usize,
        argument: u64,
        frame: u64,
        programs: &Programs,
    ) -> u64 {
        let mut r = [RUBBISH; 11];
        (r[1], r[10]) = (argument, frame);
        loop {
            let (at, i) = (next, code[next]);
            next += 1;
            let (to, from) = (i.destination() as usize, i.source() as usize);
            let immediate = i64::from(i.immediate) as u64;
            let operand = if i.code & op::X != 0 { r[from] } else { immediate };
            let address = |base: u64| base.wrapping_add_signed(i.offset.into());
            let size = [4, 2, 1, 8][usize::from(i.code >> 3 & 3)];
            match (i.class(), i.code & 0xf0) {
                (op::ALU32, op::MOV) => r[to] = operand & 0xffff_ffff,
                (op::ALU64, op::MOV) => r[to] = operand,
                (op::ALU64, op::ADD) => r[to] = r[to].wrapping_add(operand),
                (op::ALU64, MUL) => r[to] = r[to].wrapping_mul(operand),
                (op::ALU64, OR) => r[to] |= operand,
                (op::ALU64, SHIFT_LEFT) => r[to] <<= operand,
                (op::LDX, _) => r[to] = self.read(address(r[from]), size),
                (op::STX, _) => {
                    let address = address(r[to]);
                    assert!(address < STACKS || (3584..4096).contains(&(address % 0x1000)));
                    self.write(address, size, r[from]);
                }
                (op::LD, _) if i.code == op::LD | op::ABS | BYTE => {
                    assert_eq!(r[6], CONTEXT);
                    match self.0.get(&(PACKET + immediate)) {
                        Some(&byte) => r[0] = byte.into(),
                        None => return 0,
                    }
                }
                (op::LD, _) => {
                    let is_value = i.is_wide_load(pseudo::MAP_VALUE);
                    r[to] = if is_value { MAP_VALUES + 8 * immediate } else { immediate };
                    next += 1;
                }
                (op::JMP, op::EXIT) => return r[0],
                (op::JMP, op::CALL) => {
                    if let Some(start) = i.function_target(at) {
                        r[0] = self.call(code, start, r[1], frame + 0x1000, programs);
                    } else {
                        assert_eq!((i.immediate, r[1]), (TAIL_CALL_HELPER, CONTEXT));
                        if let Some(program) = programs.get(&(r[2] as i32, r[3] as u32)) {
                            return self.call(program, 0, CONTEXT, frame, programs);
                        }
                    }
                    r[1..6].fill(RUBBISH);
                }
                (op::JMP | op::JMP32, comparison) => {
                    let mask = if i.class() == op::JMP { u64::MAX } else { 0xffff_ffff };
                    let (left, right) = (r[to] & mask, operand & mask);
                    let taken = match comparison {
                        op::JA => true,
                        op::JEQ => left == right,
                        op::JNE => left != right,
                        JGT => left > right,
                        JSET => left & right != 0,
                        _ => panic!("{i:?}"),
                    };
                    if taken {
                        next = i.jump_target(at).unwrap();
                    }
                }
                _ => panic!("{i:?}"),
            }
        }
    }
}
