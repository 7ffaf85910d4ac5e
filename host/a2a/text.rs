//! Keeps text from a peer or a skill from acting on a terminal or a log.

/// `text` on one line, with control and direction-changing characters spelled out.
pub fn escape_line(text: &str) -> String {
    escape(text, &[])
}

/// Like [`escape_line`], but line feeds and tabs stay.
pub fn escape_block(text: &str) -> String {
    escape(text, &['\n', '\t'])
}

/// Like [`escape_block`], and also spells out the characters that show as nothing.
pub fn escape_invisible(text: &str) -> String {
    let shown = |c: char| if is_invisible(c) { c.escape_default().to_string() } else { c.into() };
    escape_block(text).chars().map(shown).collect()
}

/// In these, text can be hidden from a person and not from a model.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2064}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
}

/// JSON on one line. JSON itself leaves some characters that act on a terminal unescaped.
pub fn inert_json(value: &impl serde::Serialize) -> String {
    let mut line = String::new();
    for c in super::Json::of(value).as_str().chars() {
        match c {
            '\t' => line.push(' '),
            c if is_unsafe(c) => line.push_str(&format!("\\u{:04x}", c as u32)),
            c => line.push(c),
        }
    }
    line
}

/// The start of `text`, for quoting it back in an error.
pub fn excerpt(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Whether showing `c` could move the cursor, restyle a terminal or reorder the text around it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) && !kept.contains(&c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}
