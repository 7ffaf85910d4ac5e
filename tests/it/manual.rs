//! The manual's links. Its commands are run by the tests in `tests/interop`.

use std::path::{Path, PathBuf};

use regex::Regex;

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ignore::Walk::new(root.join("docs")).map(|entry| entry.unwrap().into_path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name))).collect()
}

/// Without its code blocks.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes them of headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_every_page_is_linked() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let (mut broken, mut linked) = (Vec::new(), Vec::new());
    for page in pages() {
        for found in link.captures_iter(&prose(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |anchor: regex::Match| anchors(&target).iter().any(|each| each == anchor.as_str());
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
            linked.extend(target.canonicalize());
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        assert!(linked.contains(&page.canonicalize().unwrap()), "nothing links to {}", page.display());
    }
}
