//! What a Python file imports and does, as far as its text shows without running it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::artifact::Files;
use crate::artifact::files::OWN_FOLDER;

/// What a script may do that the sandbox cannot, and the calls that show it.
const IMPOSSIBLE: [(&str, &str); 4] = [
    (
        "starts a subprocess",
        r"\bsubprocess\.(run|call|check_\w+|Popen|get\w*output)\b|from subprocess import|\bos\.(system|popen|exec\w+|fork)\(|\bmultiprocessing\b|ProcessPoolExecutor|create_subprocess_|\b(pdf2image|pytesseract|pypandoc)\b",
    ),
    ("starts a thread", r"\bThread\("),
    ("opens a socket", r"\bsocket\.(socket|create_\w+)\(|HTTPServer\(|\bsocketserver\b|\bsmtplib\b|\bimaplib\b"),
    ("opens a browser", r"\bwebbrowser\.open"),
];

static STRINGS_AND_COMMENTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?s)"""(\\.|[^\\])*?"""|'''(\\.|[^\\])*?'''|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'|#[^\n]*"#)
});
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([ \t]*)(?:import[ \t]+([^\n;]+)|from[ \t]+([\w.]+)[ \t]+import\b[ \t]*(\([^)]*|[^\n;]+))")
});
static IMPOSSIBLE_CALLS: LazyLock<[Regex; 4]> = LazyLock::new(|| IMPOSSIBLE.map(|(_, calls)| pattern(calls)));

pub struct Source {
    pub imports: Vec<Import>,
    /// Such as "starts a subprocess".
    pub impossible: Option<&'static str>,
}

pub struct Import {
    /// Dotted, with a dot in front if it is relative. For `from a import b` it is `a.b`, whether or not `b` is a module.
    name: String,
    /// Then it runs whenever the file does. Any other may be optional.
    pub is_at_top_level: bool,
}

impl Source {
    pub fn read(text: &[u8]) -> Self {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let code = STRINGS_AND_COMMENTS.replace_all(text, b"");
        let mut imports = Vec::new();
        for found in IMPORT.captures_iter(&code) {
            let group = |index| found.get(index).map(|group| String::from_utf8_lossy(group.as_bytes()));
            let from = group(3).map(|from| format!("{from}.")).unwrap_or_default();
            let names = group(2).or(group(4)).unwrap_or_default();
            let names = names.trim_start_matches('(').split(',').filter_map(|name| name.split_whitespace().next());
            imports.extend(
                names.map(|name| Import { name: format!("{from}{name}"), is_at_top_level: found[1].is_empty() }),
            );
        }
        let mut calls = IMPOSSIBLE.iter().zip(&*IMPOSSIBLE_CALLS);
        Self { imports, impossible: calls.find(|(_, calls)| calls.is_match(&code)).map(|((what, _), _)| *what) }
    }

    pub fn of_markdown(markdown: &str) -> Self {
        Self::read(code_blocks(markdown, &["py", "python", "python3"]).join("\n").as_bytes())
    }

    /// A skill's own Python files, by their paths in its folder.
    pub fn all_in(files: &Files) -> BTreeMap<&str, Self> {
        let python = files.below(OWN_FOLDER).filter(|(path, _)| path.ends_with(".py"));
        python.map(|(path, text)| (path, Self::read(text))).collect()
    }

    /// `start` and the files that it imports, directly or not. With each, whether top-level imports alone lead to it.
    pub fn reached_from<'a>(start: &'a str, sources: &BTreeMap<&'a str, Self>) -> Vec<(&'a str, bool)> {
        let mut reached = vec![(start, true)];
        let mut next = 0;
        while let Some(&(path, is_certain)) = reached.get(next) {
            for import in &sources[path].imports {
                for own in import.files_in(sources) {
                    let found = (own, is_certain && import.is_at_top_level);
                    if !reached.contains(&found) && !reached.contains(&(own, true)) {
                        reached.push(found);
                    }
                }
            }
            next += 1;
        }
        reached
    }
}

impl Import {
    /// Empty if it is relative.
    pub fn top(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Whether it imports that dotted module, or from it.
    pub fn names(&self, module: &str) -> bool {
        self.name.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Whether it names one of the skill's own modules.
    pub fn is_among(&self, sources: &BTreeMap<&str, Source>) -> bool {
        self.top().is_empty() || !self.files_in(sources).is_empty()
    }

    /// Scripts add all sorts of folders to their path, so a module may be in any of the skill's.
    fn files_in<'a>(&self, sources: &BTreeMap<&'a str, Source>) -> Vec<&'a str> {
        let path = format!("/{}/", self.name.trim_start_matches('.').replace('.', "/"));
        let is_named = |own: &&str| {
            let module = format!("/{}/", own.trim_end_matches(".py").trim_end_matches("/__init__"));
            let mut tails = module.match_indices('/').map(|(start, _)| &module[start..]).filter(|tail| tail.len() > 1);
            tails.any(|tail| path.starts_with(tail))
        };
        sources.keys().copied().filter(is_named).collect()
    }
}

/// The fenced blocks of a Markdown text that are marked with one of these languages.
pub fn code_blocks(markdown: &str, languages: &[&str]) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut lines = markdown.lines();
    while let Some(line) = lines.next() {
        let Some((indent, language)) = line.split_once("```").filter(|(before, _)| before.trim().is_empty()) else {
            continue;
        };
        let inside = lines.by_ref().take_while(|line| !line.trim_start().starts_with("```"));
        let block = String::from_iter(inside.map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))));
        blocks.extend(languages.contains(&language.trim()).then_some(block));
    }
    blocks
}

fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).multi_line(true).unicode(false).build().expect("the pattern is valid")
}
