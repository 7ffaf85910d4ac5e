//! Finds and parses the YAML at the top of a `SKILL.md`.

use serde::de::DeserializeOwned;

use super::{Fault, Problem};
use crate::a2a::text::excerpt;

const MAX_BYTES: usize = 64 * 1024;

pub(super) fn parse<T: DeserializeOwned + Default>(skill_md: &[u8]) -> Result<T, Problem> {
    let text = str::from_utf8(skill_md)
        .map_err(|error| invalid(format!("SKILL.md is not UTF-8 text: {error}"), "save it as UTF-8"))?;
    parse_yaml(find(text.trim_start_matches('\u{feff}'))?)
}

pub(super) fn parse_yaml<T: DeserializeOwned + Default>(yaml: &str) -> Result<T, Problem> {
    if yaml.len() > MAX_BYTES {
        return Err(invalid(
            format!("the front matter is longer than {MAX_BYTES} bytes"),
            "move prose below the second `---`",
        ));
    }
    // The budget bounds what aliases can expand to.
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: serde_saphyr::budget! { max_nodes: 20_000, max_aliases: 100, max_depth: 32, max_total_scalar_bytes: 4 * MAX_BYTES },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 10_000 },
    };
    serde_saphyr::from_str_with_options::<Option<T>>(yaml, options).map(Option::unwrap_or_default).map_err(|error| {
        let cause = excerpt(&error.render_with_formatter(&serde_saphyr::UserMessageFormatter), 300);
        invalid(
            format!("the YAML of SKILL.md cannot be read: {cause}"),
            "mend that line: indent with spaces, and quote a value that holds `: ` or starts with a symbol",
        )
    })
}

/// What follows the front matter, with LF line ends.
pub(super) fn body(skill_md: &[u8]) -> Result<String, Problem> {
    let text =
        String::from_utf8_lossy(skill_md).trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    Ok(text[find(&text)?.len()..].split_once('\n').unwrap_or_default().1.trim().to_owned())
}

/// A warning, if YAML takes the end of the description for a comment. That is valid, and seldom meant.
pub fn cut_description(skill_md: &[u8]) -> Option<String> {
    let mut lines = find(str::from_utf8(skill_md).ok()?.trim_start_matches('\u{feff}')).ok()?.lines();
    let first = lines.find_map(|line| line.strip_prefix("description:"))?;
    let lines = Vec::from_iter([first].into_iter().chain(lines.take_while(|line| line.starts_with([' ', '\t']))));
    let is_plain = !lines.concat().trim_start().starts_with(['"', '\'', '|', '>']);
    let cut = |line: &str| {
        let (kept, lost) = line.split_once(" #").or_else(|| line.split_once("\t#"))?;
        (!kept.trim().is_empty()).then(|| excerpt(lost.trim_end(), 60))
    };
    let lost = lines.into_iter().filter(|_| is_plain).find_map(cut)?;
    Some(format!(
        "the description ends before `#{lost}`, which YAML reads as a comment; to keep that, put it in quotes"
    ))
}

fn invalid(message: String, fix: &str) -> Problem {
    Fault::DeclarationInvalid.problem(message, fix)
}

/// The text up to the closing fence. It keeps the opening one, so that line numbers are the file's.
fn find(text: &str) -> Result<&str, Problem> {
    let mut opened = false;
    let mut end = 0;
    for line in text.split_inclusive(['\n', '\r']) {
        match (opened, line.trim_end()) {
            (false, "") => {}
            (false, "---") => opened = true,
            (false, _) => break,
            (true, "---" | "...") => return Ok(&text[..end]),
            (true, _) => {}
        }
        end += line.len();
    }
    Err(if opened {
        Fault::DeclarationInvalid
            .problem("the front matter of SKILL.md never ends", "close it with a line that holds only `---`")
    } else {
        Fault::ToolsUndeclared.problem(
            "SKILL.md does not start with front matter, so it declares no `required_tools`",
            "start the file with `name`, `description` and `required_tools` between two `---` lines",
        )
    })
}
