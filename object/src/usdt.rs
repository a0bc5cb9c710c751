//! Where a USDT probe's arguments are, in the form that libbpf's `usdt.bpf.h` reads from its map.

const MOST_ARGUMENTS: usize = 12;
const ARGUMENT_SIZE: usize = 16;
const COUNT_AT: usize = MOST_ARGUMENTS * ARGUMENT_SIZE + 8;
const SPEC_SIZE: usize = COUNT_AT + 8;

/// `struct pt_regs` on x86-64. Each register has the names of its lower parts too.
const X86_REGISTERS: [&str; 20] = [
    "r15",
    "r14",
    "r13",
    "r12",
    "rbp ebp bp bpl",
    "rbx ebx bx bl",
    "r11",
    "r10",
    "r9",
    "r8",
    "rax eax ax al",
    "rcx ecx cx cl",
    "rdx edx dx dl",
    "rsi esi si sil",
    "rdi edi di dil",
    "",
    "rip eip",
    "",
    "",
    "rsp esp sp spl",
];

/// Registers go by their offsets in `struct pt_regs`.
#[derive(Debug, PartialEq)]
enum Place {
    Constant(i64),
    Register(u16),
    Memory { base: u16, offset: i64 },
    Indexed { base: u16, offset: i64, index: u16, shift: u32 },
}

/// A `struct __bpf_usdt_spec`, which is never all zeros. The error is the argument that it cannot express.
pub fn usdt_spec(arguments: &str) -> Result<Vec<u8>, String> {
    let place = if cfg!(target_arch = "aarch64") { arm64 } else { x86 };
    let mut spec = vec![0; SPEC_SIZE];
    let mut count = 0_u16;
    for argument in arguments.replace(", ", ",").split_whitespace() {
        let encoded = encode(argument, place).filter(|_| usize::from(count) < MOST_ARGUMENTS);
        let encoded = encoded.ok_or(argument)?;
        spec[usize::from(count) * ARGUMENT_SIZE..][..ARGUMENT_SIZE].copy_from_slice(&encoded);
        count += 1;
    }
    spec[COUNT_AT..][..2].copy_from_slice(&count.to_ne_bytes());
    // In the padding: it tells a probe with no arguments from a free slot.
    spec[SPEC_SIZE - 1] = 1;
    Ok(spec)
}

fn encode(argument: &str, place: fn(&str) -> Option<Place>) -> Option<Vec<u8>> {
    let (size, location) = argument.split_once('@')?;
    let size =
        size.parse::<i8>().ok().filter(|size| [1, 2, 4, 8].contains(&size.unsigned_abs()))?;
    let (kind, value, register): (u32, _, _) = match place(location)? {
        Place::Constant(value) => (0, value, 0),
        Place::Register(register) => (1, 0, register),
        Place::Memory { base, offset } => (2, offset, base),
        Place::Indexed { base, offset, index, shift } => {
            (3 | u32::from(index) << 8 | shift << 20, offset, base)
        }
    };
    let width = [u8::from(size < 0), 64 - 8 * size.unsigned_abs()];
    Some([&value.to_ne_bytes()[..], &kind.to_ne_bytes(), &register.to_ne_bytes(), &width].concat())
}

fn x86(location: &str) -> Option<Place> {
    let register = |name: &str| {
        let name = name.strip_prefix('%').filter(|name| !name.is_empty())?;
        let numbered = name.strip_suffix(['d', 'w', 'b']).filter(|rest| rest.starts_with('r'));
        let is_it = |names: &&str| names.split(' ').any(|it| it == name || Some(it) == numbered);
        Some(X86_REGISTERS.iter().position(is_it)? as u16 * 8)
    };
    if let Some(value) = location.strip_prefix('$') {
        return value.parse().ok().map(Place::Constant);
    }
    let Some((offset, registers)) = location.split_once('(') else {
        return register(location).map(Place::Register);
    };
    let offset = if offset.is_empty() { 0 } else { offset.parse().ok()? };
    let mut parts = registers.strip_suffix(')')?.split(',');
    let base = register(parts.next()?)?;
    let Some(index) = parts.next() else { return Some(Place::Memory { base, offset }) };
    let scale = parts.next().unwrap_or("1");
    let shift = ["1", "2", "4", "8"].iter().position(|it| *it == scale)? as u32;
    Some(Place::Indexed { base, offset, index: register(index)?, shift })
}

fn arm64(location: &str) -> Option<Place> {
    let register = |name: &str| match name {
        "sp" => Some(31 * 8),
        _ => Some(name.strip_prefix(['x', 'w'])?.parse::<u16>().ok().filter(|n| *n < 31)? * 8),
    };
    let Some(address) = location.strip_prefix('[') else {
        return location
            .parse()
            .ok()
            .map(Place::Constant)
            .or(register(location).map(Place::Register));
    };
    let address = address.strip_suffix(']')?;
    let (base, offset) = address.split_once(',').unwrap_or((address, "0"));
    Some(Place::Memory {
        base: register(base)?,
        offset: offset.trim_start_matches('#').parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_assemblers_operands_are_read() {
        assert_eq!(x86("$-5"), Some(Place::Constant(-5)));
        assert_eq!(x86("%r9d"), Some(Place::Register(64)));
        assert_eq!(x86("%esi"), Some(Place::Register(104)));
        assert_eq!(x86("-24(%rbp)"), Some(Place::Memory { base: 32, offset: -24 }));
        assert_eq!(
            x86("(%rsp,%rax,8)"),
            Some(Place::Indexed { base: 152, offset: 0, index: 80, shift: 3 })
        );
        assert_eq!([x86("counter(%rip)"), x86("%xmm0"), x86("%")], [None, None, None]);
        assert_eq!(arm64("5"), Some(Place::Constant(5)));
        assert_eq!(arm64("x2"), Some(Place::Register(16)));
        assert_eq!(arm64("[sp,96]"), Some(Place::Memory { base: 248, offset: 96 }));
    }
}
