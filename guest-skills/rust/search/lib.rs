use std::cmp::Reverse;
use std::collections::VecDeque;

use writ_skill::{Outcome, Request, Result, fs_read};

writ_skill::skill!(run);

const MOUNT: &str = "docs";
/// Below the host's default limit on tool calls.
const MOST_VISITED: usize = 900;
const MOST_BYTES: u64 = 1 << 20;
const MOST_SHOWN: usize = 10;

fn run(request: Request) -> Result {
    let query = request.text().to_lowercase();
    let words: Vec<&str> = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return Ok(Outcome::Rejected("give the words to look for".to_owned()));
    }
    let (mut waiting, mut hits) = (VecDeque::from([(MOUNT.to_owned(), true)]), Vec::new());
    for _ in 0..MOST_VISITED {
        let Some((path, is_folder)) = waiting.pop_front() else { break };
        if is_folder {
            // Only the mount itself has to be readable.
            let entries =
                fs_read::entries(&path).or_else(|error| if path == MOUNT { Err(error) } else { Ok(Vec::new()) })?;
            let shown = entries.into_iter().filter(|entry| !entry.name.starts_with('.'));
            waiting.extend(shown.map(|entry| (format!("{path}/{}", entry.name), entry.is_folder)));
        } else if let Ok(bytes) = fs_read::read(&path, 0, MOST_BYTES)
            && !bytes.contains(&0)
        {
            hits.extend(matches(&path[MOUNT.len() + 1..], &String::from_utf8_lossy(&bytes), &words));
            hits.sort_by_key(|(score, _)| Reverse(*score));
            hits.truncate(MOST_SHOWN);
        }
    }
    let mut lines: Vec<String> = hits.into_iter().map(|(_, line)| line).collect();
    if lines.is_empty() {
        lines.push("Nothing matches.".to_owned());
    }
    lines.extend((!waiting.is_empty()).then(|| format!("({} files and folders were not searched.)", waiting.len())));
    Ok(Outcome::text(lines.join("\n")))
}

/// Each line that has any of the words, with how many of them it has.
fn matches(path: &str, text: &str, words: &[&str]) -> Vec<(usize, String)> {
    let hit = |(line, number): (&str, u32)| {
        let lower = line.to_lowercase();
        let score = words.iter().filter(|word| lower.contains(**word)).count();
        (score > 0).then(|| (score, format!("{path}:{number}: {}", line.trim().chars().take(300).collect::<String>())))
    };
    text.trim_start_matches('\u{feff}').lines().zip(1..).filter_map(hit).collect()
}
