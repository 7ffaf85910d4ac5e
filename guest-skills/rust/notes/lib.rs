use writ_skill::{Outcome, Request, Result, kv};

writ_skill::skill!(run);

const USAGE: &str = "say `set NAME TEXT`, `get NAME`, `delete NAME` or `list`";

fn run(request: Request) -> Result {
    let text = request.text();
    let (command, rest) = first_word(&text);
    Ok(match (command, first_word(rest)) {
        ("set", (name, note)) if !note.is_empty() => {
            kv::set(name, note.as_bytes())?;
            Outcome::text(format!("saved {name}"))
        }
        ("get", (name, "")) if !name.is_empty() => match kv::get(name)? {
            Some(note) => Outcome::text(String::from_utf8(note)?),
            None => Outcome::Failed(format!("you have no note called {name}")),
        },
        ("delete", (name, "")) if !name.is_empty() => {
            kv::delete(name)?;
            Outcome::text(format!("deleted {name}"))
        }
        ("list", ("", "")) => Outcome::text(names()?.join("\n")),
        _ => Outcome::Rejected(USAGE.to_owned()),
    })
}

fn names() -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    loop {
        let page = kv::keys("", names.last().map(String::as_str), 1000)?;
        if page.is_empty() {
            return Ok(names);
        }
        names.extend(page);
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}
