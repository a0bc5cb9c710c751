//! A ring buffer or a perf buffer, open for reading.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use aya::maps::{
    Map, MapData, PerfEventArray,
    perf::{PerfEvent, PerfEventArrayBuffer},
};
use libbpf_rs::{AsRawLibbpf, MapHandle, RingBuffer, RingBufferBuilder};

use crate::{maps::RawMap, version::PinnedMap};

/// For each CPU: 256 KiB with the usual pages, which holds the largest record.
const PERF_PAGES: usize = 64;
/// How many records are taken before looking whether they are still wanted.
const BATCH: usize = 256;
/// A record's header alone is this long.
pub const SMALLEST_RECORD: usize = 8;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// `padded` if the kernel has added up to 7 bytes.
    Record { bytes: &'a [u8], padded: bool },
    /// The kernel had no room for so many.
    Lost(u64),
}

pub enum Buffer {
    Ring {
        ring: RingBuffer<'static>,
        map: MapHandle,
        size: usize,
    },
    Perf {
        cpus: Vec<(u32, PerfEventArrayBuffer<MapData>)>,
        slots: RawMap,
        deliver: Box<dyn Fn(Item<'_>) + Send>,
    },
}

pub fn is_ring(map: &PinnedMap) -> bool {
    map.map_type == libbpf_sys::BPF_MAP_TYPE_RINGBUF
}

impl Buffer {
    pub fn open(map: &PinnedMap, deliver: impl Fn(Item<'_>) + Send + 'static) -> io::Result<Self> {
        if is_ring(map) {
            let handle = MapHandle::from_map_id(map.id).map_err(io::Error::other)?;
            let mut builder = RingBufferBuilder::new();
            // A record leaves the ring only after this, so a daemon that dies here loses none.
            let take = move |bytes: &[u8]| {
                deliver(Item::Record { bytes, padded: false });
                0
            };
            builder.add(&handle, take).map_err(io::Error::other)?;
            let ring = builder.build().map_err(io::Error::other)?;
            return Ok(Self::Ring { ring, map: handle, size: map.max_entries as usize });
        }
        let data = MapData::from_id(map.id).map_err(io::Error::other)?;
        let mut array =
            PerfEventArray::try_from(Map::PerfEventArray(data)).map_err(io::Error::other)?;
        let mut cpus = Vec::new();
        for cpu in aya::util::online_cpus().map_err(|(_, error)| error)? {
            if cpu < map.max_entries {
                cpus.push((cpu, array.open(cpu, Some(PERF_PAGES)).map_err(io::Error::other)?));
            }
        }
        Ok(Self::Perf { cpus, slots: RawMap::open(map.id)?, deliver: Box::new(deliver) })
    }

    /// How many bytes wait to be read, with their headers. A perf buffer starts empty.
    #[expect(unsafe_code, reason = "libbpf-rs does not tell a ring's positions")]
    pub fn backlog(&self) -> usize {
        let Self::Ring { ring, .. } = self else { return 0 };
        // SAFETY: `ring` is alive, and `open` has added one map to it.
        unsafe {
            let first = libbpf_sys::ring_buffer__ring(ring.as_libbpf_object().as_ptr(), 0);
            libbpf_sys::ring__avail_data_size(first) as usize
        }
    }

    /// These become readable when there are records.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Self::Ring { map, .. } => vec![map.as_fd()],
            Self::Perf { cpus, .. } => cpus.iter().map(|(_, buffer)| buffer.as_fd()).collect(),
        }
    }

    /// A reader that came and went has left the slots of a perf buffer empty.
    pub fn fill_slots(&self) {
        if let Self::Perf { cpus, slots, .. } = self {
            for (cpu, buffer) in cpus {
                let _ = slots.set(&cpu.to_ne_bytes(), &buffer.as_raw_fd().to_ne_bytes());
            }
        }
    }

    /// Delivers what is there, and returns even if a program writes faster than that.
    pub fn drain(&mut self, is_wanted: impl Fn() -> bool) {
        match self {
            Self::Ring { ring, size, .. } => {
                for _ in 0..(*size / SMALLEST_RECORD).div_ceil(BATCH) {
                    if !is_wanted() || ring.consume_raw_n(BATCH) < BATCH as i32 {
                        break;
                    }
                }
            }
            Self::Perf { cpus, deliver, .. } => {
                for (_, buffer) in cpus.iter_mut().filter(|_| is_wanted()) {
                    buffer.for_each(|event| match event {
                        PerfEvent::Sample { head, tail: [] } => {
                            deliver(Item::Record { bytes: head, padded: true });
                        }
                        PerfEvent::Sample { head, tail } => {
                            deliver(Item::Record { bytes: &[head, tail].concat(), padded: true });
                        }
                        PerfEvent::Lost { count } => deliver(Item::Lost(count)),
                    });
                }
            }
        }
    }
}
