use bpfapp_object::weaken_unused_externs;
use object::{Object, ObjectSymbol};

use crate::fixture_bytes;

fn strong_externs(programs: &[&str]) -> Vec<String> {
    let mut bytes = fixture_bytes("externs");
    weaken_unused_externs(&mut bytes, programs).unwrap();
    let file = object::File::parse(bytes.as_slice()).unwrap();
    let strong = file.symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_weak());
    let mut names: Vec<_> = strong.map(|symbol| symbol.name().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[test]
fn only_the_externs_that_the_programs_reach_stay_strong() {
    assert_eq!(strong_externs(&[]), [""; 0]);
    assert_eq!(strong_externs(&["calls_directly"]), ["LINUX_KERNEL_VERSION", "direct", "variable"]);
    assert_eq!(strong_externs(&["calls_functions"]), ["in_call"]);
    assert_eq!(strong_externs(&["loops"]), ["in_callback"]);
    assert_eq!(strong_externs(&["jumps"]), ["in_slot"]);
    assert_eq!(strong_externs(&["loops", "stage"]), ["in_callback", "in_slot"]);
}
