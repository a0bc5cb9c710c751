//! `bpfapp.disable`, for a machine that an application has made unreachable.

use bpfapp_api::Name;

/// Whether `line` has `bpfapp.disable`, or `bpfapp.disable=` with `name` in its list.
pub fn disables(line: &str, name: &Name) -> bool {
    line.split_whitespace().any(|word| match word.replace('"', "").split_once('=') {
        None => word == "bpfapp.disable",
        Some(("bpfapp.disable", "1" | "yes" | "true" | "on")) => true,
        Some(("bpfapp.disable", list)) => list.split(',').any(|listed| listed == &**name),
        Some(_) => false,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_disables_all_or_those_listed() {
        let disables = |line| super::disables(line, &"wall".parse().unwrap());
        for line in ["ro bpfapp.disable\n", "bpfapp.disable=1", "bpfapp.disable=\"a,wall\" quiet"] {
            assert!(disables(line), "{line}");
        }
        for line in ["ro", "bpfapp.disable=0", "bpfapp.disable=firewall", "x.bpfapp.disable"] {
            assert!(!disables(line), "{line}");
        }
    }
}
