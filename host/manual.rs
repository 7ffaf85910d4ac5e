//! For tests that keep the manual's generated parts equal to the code that they describe.

use std::path::Path;

const START: &str = "<!-- generated: change the code, and run `UPDATE_MANUAL=1 cargo test --lib manual` -->\n";
const END: &str = "<!-- end of generated text -->\n";

/// Fails unless `text` is what `page`, below `docs/`, has between its two marks. With `UPDATE_MANUAL` set, it writes it there.
pub fn assert_generated(page: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    let found = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = found.split_once(START).expect("the page has a start mark");
    let (_, after) = rest.split_once(END).expect("the page has an end mark");
    let wanted = format!("{before}{START}\n{}\n\n{END}{after}", text.trim());
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    assert!(found == wanted, "docs/{page} is stale; run `UPDATE_MANUAL=1 cargo test --lib manual`");
}

/// The lines of a doc comment as one cell of a table.
pub fn cell(lines: &[&str]) -> String {
    assert!(!lines.is_empty(), "each row of the manual needs a doc comment");
    lines.concat().trim().replace('|', "\\|")
}
