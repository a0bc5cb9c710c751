//! The programs of a map of sockets. aya attaches them with no link, and so would replace another's.

use std::path::Path;

use bpf::map_by_id;
use libbpf_sys as c;

use super::{NewLink, Point, Refusal, needing};

pub struct Hook {
    pub map: u32,
    pub hook: String,
}

impl Point for Hook {
    fn identity(&self) -> String {
        format!("map {} {}", self.map, self.hook)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let attach_type = match self.hook.as_str() {
            "stream_parser" => c::BPF_SK_SKB_STREAM_PARSER,
            "stream_verdict" => c::BPF_SK_SKB_STREAM_VERDICT,
            "verdict" => c::BPF_SK_SKB_VERDICT,
            _ => c::BPF_SK_MSG_VERDICT,
        };
        let link = bpf::link_to(&bpf::open_pin(program)?, &map_by_id(self.map)?, attach_type);
        link.map(NewLink::Raw).map_err(|error| match error.raw_os_error() {
            Some(libc::EBUSY) => Refusal::Failed(
                "the map has such a program already, and takes one\n  remove the other".into(),
            ),
            _ => needing((6, 10), "links to maps of sockets", error),
        })
    }

    fn swaps(&self) -> bool {
        true
    }
}
