use std::path::Path;

use super::{NewLink, Point, Refusal};

/// By its type and the name that the kernel knows it by.
pub struct Table(pub String);

impl Point for Table {
    fn identity(&self) -> String {
        self.0.clone()
    }

    fn attach(&self, table: &Path) -> Result<NewLink, Refusal> {
        bpf::link_table(&bpf::open_pin(table)?).map(NewLink::Raw).map_err(|error| match error.raw_os_error() {
            Some(libc::EEXIST | libc::EBUSY) => Refusal::Failed(
                "another has its name or its place\n  `bpftool struct_ops list` shows those of eBPF".into(),
            ),
            _ => error.into(),
        })
    }

    fn swaps(&self) -> bool {
        true
    }
}
