//! The eBPF instruction, and as much of its encoding as linking needs.

/// The fields of an opcode.
pub mod op {
    pub const LD: u8 = 0x00;
    pub const LDX: u8 = 0x01;
    pub const ST: u8 = 0x02;
    pub const STX: u8 = 0x03;
    pub const ALU32: u8 = 0x04;
    pub const JMP: u8 = 0x05;
    pub const JMP32: u8 = 0x06;
    pub const ALU64: u8 = 0x07;

    /// The operand is the source register rather than the immediate.
    pub const X: u8 = 0x08;
    pub const ADD: u8 = 0x00;
    pub const MOV: u8 = 0xb0;

    pub const JA: u8 = 0x00;
    pub const JEQ: u8 = 0x10;
    pub const JNE: u8 = 0x50;
    pub const CALL: u8 = 0x80;
    pub const EXIT: u8 = 0x90;
    pub const MAY_GOTO: u8 = 0xe0;

    pub const ABS: u8 = 0x20;
    pub const IND: u8 = 0x40;
    pub const MEM: u8 = 0x60;
    pub const DW: u8 = 0x18;
}

/// What the source field of a call or of a 64-bit load says about its immediate.
pub mod pseudo {
    pub const HELPER: u8 = 0;
    pub const CALL: u8 = 1;
    pub const KFUNC: u8 = 2;

    pub const MAP: u8 = 1;
    pub const MAP_VALUE: u8 = 2;
    pub const KERNEL_SYMBOL: u8 = 3;
    pub const FUNCTION: u8 = 4;
}

pub const FRAME_POINTER: u8 = 10;
pub const TAIL_CALL_HELPER: i32 = 12;

/// Has the layout of the kernel's `struct bpf_insn`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub code: u8,
    registers: u8,
    pub offset: i16,
    pub immediate: i32,
}

const DESTINATION_SHIFT: u8 = if cfg!(target_endian = "little") { 0 } else { 4 };
const SOURCE_SHIFT: u8 = 4 - DESTINATION_SHIFT;

impl Instruction {
    pub const EXIT: Self = Self::new(op::JMP | op::EXIT, 0, 0, 0, 0);

    pub const fn new(code: u8, destination: u8, source: u8, offset: i16, immediate: i32) -> Self {
        Self {
            code,
            registers: destination << DESTINATION_SHIFT | source << SOURCE_SHIFT,
            offset,
            immediate,
        }
    }

    pub const fn set(register: u8, value: i32) -> Self {
        Self::new(op::ALU64 | op::MOV, register, 0, 0, value)
    }

    pub const fn add(register: u8, value: i32) -> Self {
        Self::new(op::ALU64 | op::ADD, register, 0, 0, value)
    }

    pub const fn jump(offset: i16) -> Self {
        Self::new(op::JMP | op::JA, 0, 0, offset, 0)
    }

    pub const fn call(kind: u8, immediate: i32) -> Self {
        Self::new(op::JMP | op::CALL, 0, kind, 0, immediate)
    }

    /// A 64-bit load, which takes two instructions.
    pub const fn wide_load(register: u8, kind: u8, low: i32, high: i32) -> [Self; 2] {
        [Self::new(op::LD | op::DW, register, kind, 0, low), Self::new(0, 0, 0, 0, high)]
    }

    pub fn from_bytes([code, registers, a, b, c, d, e, f]: [u8; 8]) -> Self {
        Self {
            code,
            registers,
            offset: i16::from_ne_bytes([a, b]),
            immediate: i32::from_ne_bytes([c, d, e, f]),
        }
    }

    pub fn to_bytes(self) -> [u8; 8] {
        let [a, b] = self.offset.to_ne_bytes();
        let [c, d, e, f] = self.immediate.to_ne_bytes();
        [self.code, self.registers, a, b, c, d, e, f]
    }

    pub fn destination(self) -> u8 {
        self.registers >> DESTINATION_SHIFT & 0xf
    }

    pub fn source(self) -> u8 {
        self.registers >> SOURCE_SHIFT & 0xf
    }

    pub fn class(self) -> u8 {
        self.code & 0x07
    }

    pub fn is_exit(self) -> bool {
        self.code == Self::EXIT.code
    }

    pub fn is_call(self, kind: u8) -> bool {
        self.code == op::JMP | op::CALL && self.source() == kind
    }

    pub fn is_wide_load(self, kind: u8) -> bool {
        self.code == op::LD | op::DW && self.source() == kind
    }

    /// The map whose address, or whose value's address, this loads.
    pub fn map(self) -> Option<i32> {
        (self.is_wide_load(pseudo::MAP) || self.is_wide_load(pseudo::MAP_VALUE))
            .then_some(self.immediate)
    }

    pub(crate) fn is_tail_call(self) -> bool {
        self.is_call(pseudo::HELPER) && self.immediate == TAIL_CALL_HELPER
    }

    /// `LD_ABS` or `LD_IND`, which return 0 from their function when the packet is too short.
    pub(crate) fn is_packet_load(self) -> bool {
        self.class() == op::LD && matches!(self.code & 0xe0, op::ABS | op::IND)
    }

    /// A jump or call through a register, or a use of a register past the frame pointer. Either
    /// ties the code to a layout that linking would change.
    pub(crate) fn is_immovable(self) -> bool {
        self.code == op::JMP | op::JA | op::X
            || self.code == op::JMP | op::CALL | op::X
            || self.source().max(self.destination()) > FRAME_POINTER
    }

    /// The constant that this adds to all 64 bits of `register`.
    pub(crate) fn added_to(self, register: u8) -> Option<i32> {
        (self == Self::add(register, self.immediate)).then_some(self.immediate)
    }

    /// Where this jumps to when it stands at `at`.
    pub fn jump_target(self, at: usize) -> Option<usize> {
        let distance = match (self.class(), self.code & 0xf0) {
            (op::JMP, op::CALL | op::EXIT) => return None,
            (op::JMP32, op::JA) => self.immediate,
            (op::JMP | op::JMP32, _) => self.offset.into(),
            _ => return None,
        };
        Some(target(at, distance))
    }

    /// The same jump over another distance, if its encoding reaches that far.
    pub(crate) fn with_distance(mut self, distance: i32) -> Option<Self> {
        if self.code == op::JMP32 | op::JA {
            self.immediate = distance;
        } else {
            self.offset = distance.try_into().ok()?;
        }
        Some(self)
    }

    /// The subprogram that this calls, or takes the address of, when it stands at `at`.
    pub fn function_target(self, at: usize) -> Option<usize> {
        (self.is_call(pseudo::CALL) || self.is_wide_load(pseudo::FUNCTION))
            .then(|| target(at, self.immediate))
    }
}

/// A target before the start wraps around, and so fails every bounds check.
fn target(at: usize, distance: i32) -> usize {
    (at + 1).wrapping_add_signed(distance as isize)
}

/// How far the instruction at `from` jumps to land on `to`.
pub(crate) fn distance(from: usize, to: usize) -> i32 {
    to as i32 - from as i32 - 1
}
