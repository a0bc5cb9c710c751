//! Object files in and out of a layer, in memory.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use bpfapp_api::file::{MAX_OBJECT_BYTES, check_size};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use ruzstd::decoding::StreamingDecoder;

/// For all layers together, packed or not: an object of the largest size, and what stands beside it.
pub const MAX_LAYER_BYTES: u64 = MAX_OBJECT_BYTES + (1 << 20);

const ELF: &[u8] = b"\x7fELF";
const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

#[derive(Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl File {
    fn new(path: &str, bytes: Vec<u8>) -> Self {
        let name = Path::new(path).file_name().and_then(|name| name.to_str());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
        let name = name.filter(|name| name.len() <= 128 && name.chars().all(is_plain));
        Self { name: name.unwrap_or("image.bpf.o").into(), bytes }
    }
}

/// The ELF files in a layer, which is a tar archive or the file `title`, compressed or not. Media
/// types are chosen too freely to go by. `unpacked` adds up the sizes of an image's layers.
pub fn unpack(layer: Vec<u8>, title: &str, unpacked: &mut u64) -> io::Result<Vec<File>> {
    let room = MAX_LAYER_BYTES.saturating_sub(*unpacked);
    let mut bytes = Vec::new();
    if layer.starts_with(GZIP) {
        MultiGzDecoder::new(&layer[..]).take(room + 1).read_to_end(&mut bytes)?;
    } else if layer.starts_with(ZSTD) {
        let mut rest = &layer[..];
        // Skippable frames, which hold a table of contents, come last.
        while rest.starts_with(ZSTD) && bytes.len() as u64 <= room {
            let frame = StreamingDecoder::new(&mut rest).map_err(io::Error::other)?;
            frame.take(room + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
        }
    } else {
        bytes = layer;
    }
    *unpacked += bytes.len() as u64;
    if *unpacked > MAX_LAYER_BYTES {
        return Err(io::Error::other(format!(
            "it unpacks to more than {} MiB",
            MAX_LAYER_BYTES >> 20
        )));
    }
    let mut files = Vec::new();
    if bytes.starts_with(ELF) {
        files.push(File::new(title, bytes));
    } else if is_tar(&bytes) {
        for entry in tar::Archive::new(&bytes[..]).entries()? {
            let (mut entry, mut contents) = (entry?, Vec::new());
            // A sparse file could be of any size.
            if entry.header().entry_type().is_file() {
                entry.read_to_end(&mut contents)?;
            }
            if contents.starts_with(ELF) {
                files.push(File::new(&String::from_utf8_lossy(&entry.path_bytes()), contents));
            }
        }
    }
    files.iter().try_for_each(|file| check_size(file.bytes.len() as u64, MAX_OBJECT_BYTES))?;
    Ok(files)
}

fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(257..).is_some_and(|magic| magic.starts_with(b"ustar"))
}

/// A tar archive of one file, and the same compressed. The same file gives the same bytes.
pub fn pack(name: &str, bytes: &[u8]) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header, name, bytes)?;
    let archive = archive.into_inner()?;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&archive)?;
    Ok((archive, encoder.finish()?))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn forms(object: &[u8]) -> [Vec<u8>; 4] {
        let (archive, gzip) = pack("dir/a.o", object).unwrap();
        let (first, second) = archive.split_at(600);
        let zstd = [first, second].map(|part| compress_to_vec(part, CompressionLevel::Fastest));
        [object.into(), zstd.concat(), archive, gzip]
    }

    #[test]
    fn the_cap_is_on_all_layers_together() {
        for layer in forms(&[ELF, &[0; 5000]].concat()) {
            let error = unpack(layer, "", &mut (MAX_LAYER_BYTES - 5000)).unwrap_err();
            assert_eq!(error.to_string(), "it unpacks to more than 65 MiB");
        }
    }

    #[test]
    fn a_name_from_a_layer_is_only_a_name() {
        assert_eq!(File::new("../../etc/a.o", Vec::new()).name, "a.o");
        for path in ["", "..", "/", "a\n.o", "${KERNEL_X}"] {
            assert_eq!(File::new(path, Vec::new()).name, "image.bpf.o");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn every_form_gives_the_object_and_no_damage_panics(
            rest in vec(any::<u8>(), 0..1500),
            damage in vec(any::<(Index, u8)>(), 1..4),
        ) {
            let bytes = [ELF, &rest].concat();
            for mut layer in forms(&bytes) {
                let expected = File { name: "a.o".into(), bytes: bytes.clone() };
                prop_assert_eq!(unpack(layer.clone(), "a.o", &mut 0).unwrap(), [expected]);
                damage.iter().for_each(|(at, byte)| *at.get_mut(&mut layer) = *byte);
                let _ = unpack(layer, "a.o", &mut 0);
            }
        }
    }
}
