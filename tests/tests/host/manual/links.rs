//! Links between pages.

use std::path::Path;

use bpfapp_tests::paths;

use super::{Page, assert_none};

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    assert_none(&Page::all().iter().flat_map(broken_links).collect::<Vec<_>>());
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let text = "## A `b.c`, d\n[1](#a-bc-d) [2](cli.md#status)\n[3](cli.md#state)\n[4](ctl.md)";
    assert_eq!(
        broken_links(&Page::parse("docs/a.md", text)),
        ["docs/a.md:3: cli.md#state leads nowhere", "docs/a.md:4: ctl.md leads nowhere"]
    );
}

fn broken_links(page: &Page) -> Vec<String> {
    let ours = page.links.iter().filter(|(_, link)| !link.contains("://"));
    ours.filter(|(_, link)| !resolves(page, link))
        .map(|(line, link)| page.fault(*line, format!("{link} leads nowhere")))
        .collect()
}

fn resolves(page: &Page, link: &str) -> bool {
    let has = |page: &Page, wanted| page.headings.iter().any(|heading| anchor(heading) == wanted);
    let beside = |file| Path::new(&page.name).with_file_name(file);
    let exists = |file| paths::work_tree().join(beside(file)).exists();
    match link.split_once('#') {
        None => exists(link),
        Some(("", wanted)) => has(page, wanted),
        Some((file, wanted)) => {
            exists(file) && has(&Page::read(beside(file).to_str().unwrap()), wanted)
        }
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_dropped = |it: char| !it.is_alphanumeric() && !" -_".contains(it);
    heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")
}
