//! Random programs that the verifier accepts, full of what a fuser could get wrong.
//!
//! r6 holds the context, r7 a running hash of all that the program has seen, r8 the packet and r9
//! a loop counter. No address ever reaches the hash, so the results do not depend on the layout.

use bpfapp_fuse::instruction::{FRAME_POINTER as FP, TAIL_CALL_HELPER, op, pseudo};
use bpfapp_fuse::{Hook, Instruction};

/// Programs read this much of a packet, and change only what follows its first 44 bytes.
pub const PACKET_BYTES: u64 = 60;

pub const MUL: u8 = 0x20;
pub const SHIFT_LEFT: u8 = 0x60;
pub const OR: u8 = 0x40;
pub const JGT: u8 = 0x20;
pub const JSET: u8 = 0x40;
pub const BYTE: u8 = 0x10;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % limit
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len() as u64) as usize]
    }

    /// Nearly always holds the verdict that passes, so that long chains are run to their ends.
    pub fn proceed_on(&mut self, hook: Hook) -> Vec<i32> {
        let mut verdicts = match (self.below(40), hook) {
            (0, _) => return Vec::new(),
            (_, Hook::Xdp) => vec![2],
            (_, Hook::Tc) => vec![-1, 0, 3],
        };
        let all = self.below(3) == 0;
        verdicts.extend((-1..=8).filter(|_| all || self.below(6) == 0));
        verdicts
    }
}

/// What a program may use.
#[derive(Clone, Copy)]
pub struct World {
    pub hook: Hook,
    /// An array with one eight-byte value.
    pub history: i32,
    /// A program array with two slots.
    pub programs: Option<i32>,
}

pub fn program(random: &mut Random, world: World) -> Vec<Instruction> {
    let subprograms = *random.pick(&[0, 0, 1, 3]);
    let mut writer = Writer {
        leaves_early: random.below(5) == 0,
        random,
        world,
        code: Vec::new(),
        calls: Vec::new(),
        slots: Vec::new(),
    };
    writer.entry(subprograms);
    let mut starts = Vec::new();
    for index in 0..subprograms {
        starts.push(writer.code.len());
        writer.subprogram((index + 1 < subprograms).then_some(index + 1));
    }
    for (at, index) in writer.calls {
        writer.code[at].immediate = (starts[index] - at - 1) as i32;
    }
    writer.code
}

fn alu(operation: u8, register: u8, value: i32) -> Instruction {
    Instruction::new(op::ALU64 | operation, register, 0, 0, value)
}

fn alu_with(operation: u8, register: u8, other: u8) -> Instruction {
    Instruction::new(op::ALU64 | operation | op::X, register, other, 0, 0)
}

fn load(size: u8, register: u8, base: u8, offset: i16) -> Instruction {
    Instruction::new(op::LDX | op::MEM | size, register, base, offset, 0)
}

fn store(size: u8, base: u8, offset: i16, register: u8) -> Instruction {
    Instruction::new(op::STX | op::MEM | size, base, register, offset, 0)
}

struct Writer<'a> {
    random: &'a mut Random,
    world: World,
    leaves_early: bool,
    code: Vec<Instruction>,
    /// Each call's place, and the index of the subprogram that it is to.
    calls: Vec<(usize, usize)>,
    /// The offsets of the entry function's stack slots.
    slots: Vec<i16>,
}

impl Writer<'_> {
    fn emit<const N: usize>(&mut self, code: [Instruction; N]) {
        self.code.extend(code);
    }

    fn mix(&mut self, register: u8) {
        self.emit([alu(MUL, 7, 33), alu_with(op::ADD, 7, register)]);
    }

    fn entry(&mut self, subprograms: usize) {
        let depths = [8, 16, 40, 200, 216, 224, 256, 384, 496, 504, 512];
        let choices = if subprograms > 0 { 8 } else { depths.len() };
        let depth = *self.random.pick(&depths[..choices]);
        self.slots = vec![-8, -depth, -8 * (1 + self.random.below(depth as u64 / 8) as i16)];
        self.emit([alu_with(op::MOV, 6, 1)]);
        self.find_packet();
        self.emit([load(BYTE, 7, 8, 44)]);
        for slot in self.slots.clone() {
            self.emit([store(op::DW, FP, slot, 7), Instruction::add(7, 1)]);
        }
        self.block(2, false);
        if subprograms > 0 {
            let (base, offset) = self.slot_address();
            self.emit([alu_with(op::MOV, 1, base), Instruction::add(1, offset.into())]);
            self.call(0);
            self.mix(0);
            self.block(1, false);
        }
        self.record();

        let pass = if self.world.hook == Hook::Xdp { 2 } else { 0 };
        self.exit(pass);
        if self.random.below(4) == 0 {
            // Ends in a jump back, rather than in an exit.
            let last = self.code.len() - 1;
            self.code[last] = Instruction::jump(1);
            self.emit([Instruction::EXIT, Instruction::jump(-2)]);
        }
    }

    fn find_packet(&mut self) {
        let data = if self.world.hook == Hook::Xdp { 0 } else { 76 };
        self.emit([
            load(0, 8, 6, data),
            load(0, 2, 6, data + 4),
            alu_with(op::MOV, 3, 8),
            Instruction::add(3, PACKET_BYTES as i32 - 1),
            Instruction::new(op::JMP | JGT | op::X, 2, 3, 2, 0),
            Instruction::set(0, 1),
            Instruction::EXIT,
        ]);
    }

    /// Takes a pointer to a word of its caller's stack, which it changes.
    fn subprogram(&mut self, callee: Option<usize>) {
        let factor = self.random.below(1000) as i32;
        self.emit([
            alu_with(op::MOV, 6, 1),
            load(op::DW, 7, 6, 0),
            alu(MUL, 7, factor),
            store(op::DW, FP, -8, 7),
        ]);
        if let Some(callee) = callee {
            self.emit([alu_with(op::MOV, 1, FP), Instruction::add(1, -8)]);
            self.call(callee);
        }
        self.emit([
            load(op::DW, 0, FP, -8),
            alu_with(op::ADD, 7, 0),
            store(op::DW, 6, 0, 7),
            Instruction::EXIT,
        ]);
    }

    fn call(&mut self, subprogram: usize) {
        self.calls.push((self.code.len(), subprogram));
        self.emit([Instruction::call(pseudo::CALL, 0)]);
    }

    fn block(&mut self, nesting: u32, in_loop: bool) {
        for _ in 0..=self.random.below(5) {
            let byte = 44 + self.random.below(PACKET_BYTES - 44) as i16;
            match self.random.below(10) {
                0 => {
                    self.emit([load(BYTE, 1, 8, byte)]);
                    self.mix(1);
                }
                1 => self.emit([store(BYTE, 8, byte, 7)]),
                2 => {
                    let (base, offset) = self.slot_address();
                    self.emit([store(op::DW, base, offset, 7)]);
                }
                3 | 4 => {
                    let (base, offset) = self.slot_address();
                    self.emit([load(op::DW, 1, base, offset)]);
                    self.mix(1);
                }
                5 if nesting > 0 => self.sometimes(byte, 1, |w| w.block(nesting - 1, in_loop)),
                6 if nesting > 0 && !in_loop => {
                    self.emit([Instruction::set(9, 3)]);
                    let top = self.code.len();
                    self.block(0, true);
                    let back = top as i16 - self.code.len() as i16 - 2;
                    let repeat = Instruction::new(op::JMP | op::JNE, 9, 0, back, 0);
                    self.emit([Instruction::add(9, -1), repeat]);
                }
                7 => {
                    let verdict = self.random.below(10) as i32 - 1;
                    self.sometimes(byte, 0x1f, |w| w.exit(verdict));
                }
                8 if self.leaves_early && !in_loop => self.sometimes(byte, 1, Self::leave),
                _ => self.record(),
            }
        }
    }

    /// Runs `body` when the packet's `byte` has none of the bits of `mask`.
    fn sometimes(&mut self, byte: i16, mask: i32, body: impl FnOnce(&mut Self)) {
        self.emit([load(BYTE, 1, 8, byte)]);
        let at = self.code.len();
        self.emit([Instruction::new(op::JMP | JSET, 1, 0, 0, mask)]);
        body(self);
        self.code[at].offset = (self.code.len() - at - 1) as i16;
    }

    /// Gives a register and an offset that lead to a stack slot, by one of many routes.
    fn slot_address(&mut self) -> (u8, i16) {
        let slot = *self.random.pick(&self.slots);
        let copy = alu_with(op::MOV, 2, FP);
        let add = |offset: i16| Instruction::add(2, offset.into());
        match self.random.below(30) {
            0..8 => return (FP, slot),
            8..12 => {
                self.emit([copy]);
                return (2, slot);
            }
            12..16 => self.emit([copy, add(slot)]),
            16..20 => self.emit([copy, add(slot / 2), add(slot / 2)]),
            20..24 => self.emit([Instruction::set(2, slot.into()), alu_with(op::ADD, 2, FP)]),
            // The addition is also reached by a jump, with an address from elsewhere.
            24..29 => self.emit([
                load(BYTE, 1, 8, 50),
                copy,
                Instruction::new(op::JMP | JSET, 1, 0, 1, 1),
                copy,
                add(slot),
            ]),
            // The frame pointer itself goes through the stack.
            _ => self.emit([
                store(op::DW, FP, slot, FP),
                load(op::DW, 2, FP, slot),
                store(op::DW, FP, slot, 7),
                add(slot),
            ]),
        }
        (2, 0)
    }

    fn record(&mut self) {
        let history = self.world.history;
        self.emit(Instruction::wide_load(1, pseudo::MAP_VALUE, history, 0));
        self.emit([load(op::DW, 2, 1, 0)]);
        self.emit([alu(MUL, 2, 31), alu_with(op::ADD, 2, 7)]);
        self.emit([store(op::DW, 1, 0, 2)]);
    }

    /// Perhaps leaves the program without an `exit`.
    fn leave(&mut self) {
        if self.world.hook == Hook::Tc && self.random.below(2) == 0 {
            self.emit([Instruction::new(op::LD | op::ABS | BYTE, 0, 0, 0, 70)]);
            self.mix(0);
        } else if let Some(programs) = self.world.programs {
            let slot = self.random.below(3) as i32;
            self.emit(Instruction::wide_load(2, pseudo::MAP, programs, 0));
            self.emit([
                alu_with(op::MOV, 1, 6),
                Instruction::set(3, slot),
                Instruction::call(pseudo::HELPER, TAIL_CALL_HELPER),
            ]);
        }
        self.find_packet();
    }

    fn exit(&mut self, verdict: i32) {
        let set = Instruction::new(op::ALU32 | op::MOV, 0, 0, 0, verdict);
        match self.random.below(3) {
            0 => self.emit([Instruction::set(0, verdict)]),
            1 => self.emit([set]),
            // Rubbish above the verdict.
            _ => self.emit([set, alu(SHIFT_LEFT, 7, 32), alu_with(OR, 0, 7)]),
        }
        self.emit([Instruction::EXIT]);
    }
}
