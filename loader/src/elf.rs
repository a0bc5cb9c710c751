//! The two facts about an object that one parser or the other keeps to itself.

use object::{File, Object, ObjectSection, SectionIndex};

pub fn section_name(object: &[u8], index: usize) -> Option<&str> {
    let file = File::parse(object).ok()?;
    file.section_by_index(SectionIndex(index)).ok()?.name().ok()
}

pub fn license(object: &[u8]) -> Option<String> {
    let file = File::parse(object).ok()?;
    let bytes = file.section_by_name("license")?.data().ok()?;
    let text = bytes.split(|&byte| byte == 0).next()?;
    Some(String::from_utf8_lossy(text).into_owned())
}
