use writ_skill::llm::{self, Turn};
use writ_skill::{Outcome, Request, Result, http};

writ_skill::skill!(run);

const MOST_REDIRECTS: usize = 5;
/// Elements whose text is not the page's.
const SKIPPED: [&str; 7] = ["script", "style", "svg", "nav", "footer", "noscript", "template"];

fn run(request: Request) -> Result {
    let text = request.text();
    let Some(url) = text.split_whitespace().find(|word| word.starts_with("https://") || word.starts_with("http://"))
    else {
        return Ok(Outcome::Rejected("send the URL of a page".to_owned()));
    };
    let page = fetch(url.to_owned())?;
    let body = String::from_utf8_lossy(&page.body);
    let words = match page.header("content-type").unwrap_or("text/plain") {
        kind if kind.contains("html") => visible_text(&body),
        kind if kind.starts_with("text/") || kind.contains("json") => body.into_owned(),
        _ => return Err("the page is not text".into()),
    };
    let most = request.setting("characters").map_or(Ok(12_000), |most| most.parse())?;
    let turns = [
        Turn::Instructions(
            "Summarise the web page that follows in at most five sentences. Say only what it says.".to_owned(),
        ),
        Turn::Untrusted(words.chars().take(most).collect()),
    ];
    Ok(Outcome::text(llm::chat(&turns, &[], Some(r#"{"temperature":0.2,"max_tokens":400}"#))?.text))
}

/// The host checks each hop against the grant.
fn fetch(mut url: String) -> Result<http::Response> {
    for _ in 0..=MOST_REDIRECTS {
        let response = http::send(&http::Request::new("GET", &url))?;
        let origin = url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        url = match (response.status, response.header("location")) {
            (200..=299, _) => return Ok(response),
            (300..=399, Some(next)) if next.contains("://") => next.to_owned(),
            (300..=399, Some(next)) if next.starts_with("//") => {
                format!("{}{next}", origin.split('/').next().unwrap_or_default())
            }
            (300..=399, Some(next)) if next.starts_with('/') => origin + next,
            (300..=399, Some(next)) => format!(
                "{}/{next}",
                url.rsplit_once('/').filter(|_| url != origin).map_or(&*origin, |(folder, _)| folder)
            ),
            (status, _) => return Err(format!("the page answered HTTP {status}").into()),
        };
    }
    Err("the page redirects too often".into())
}

/// Near enough for a model: no tags, and of a page that has a `main` element only that.
fn visible_text(html: &str) -> String {
    let (lower, mut text) = (html.to_ascii_lowercase(), String::new());
    let mut place = lower.find("<main").unwrap_or(0);
    while let Some(open) = lower[place..].find('<').map(|found| place + found) {
        text += &html[place..open];
        text.push(' ');
        let tag = &lower[open + 1..];
        let end = match SKIPPED.iter().find(|name| tag.starts_with(**name)) {
            Some(name) => format!("</{name}>"),
            None if tag.starts_with("!--") => "-->".to_owned(),
            None => ">".to_owned(),
        };
        place = tag.find(&end).map_or(html.len(), |found| open + 1 + found + end.len());
    }
    text += &html[place..];
    text.replace("&nbsp;", " ").replace("&amp;", "&").split_whitespace().collect::<Vec<_>>().join(" ")
}
