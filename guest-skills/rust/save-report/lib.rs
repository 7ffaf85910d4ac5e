use writ_skill::{Content, Outcome, Request, Result, fs_write};

writ_skill::skill!(run);

fn run(request: Request) -> Result {
    let text = request.text();
    let Some(title) = text.lines().map(|line| line.trim_start_matches('#').trim()).find(|line| !line.is_empty()) else {
        return Ok(Outcome::Rejected("send text whose first line is the report's title".to_owned()));
    };
    // The end of a task's id is random.
    let folder = format!("{}-{}", plain(title).to_lowercase(), request.task_id.rsplit('-').next().unwrap_or_default());
    fs_write::write(&format!("reports/{folder}/report.md"), text.as_bytes())?;
    let attachments = request.message.parts.iter().filter_map(|part| match &part.content {
        Content::Raw(bytes) => Some((part.filename.as_deref().unwrap_or("file"), bytes.as_slice())),
        Content::Data(json) => Some(("data.json", json.as_bytes())),
        Content::Text(_) | Content::Url(_) => None,
    });
    for ((name, bytes), number) in attachments.zip(1..) {
        fs_write::write(&format!("reports/{folder}/{number}-{}", plain(name)), bytes)?;
    }
    fs_write::append("reports/index.txt", format!("{folder} from {}\n", request.caller).as_bytes())?;
    Ok(Outcome::text(format!("saved {folder}/report.md")))
}

/// A caller's words as part of a file's name.
fn plain(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    let name: String = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").chars().take(48).collect();
    if name.is_empty() { "report".to_owned() } else { name }
}
