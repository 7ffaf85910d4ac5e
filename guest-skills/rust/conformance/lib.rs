use writ_skill::{Artifact, Completion, Content, Outcome, Part, Request, Result, json, progress};

writ_skill::skill!(run);

type Behaviour = fn() -> Result;

/// Of two prefixes that both match, the longer stands first.
const BEHAVIOURS: &[(&str, Behaviour)] = &[
    ("tck-input-required", || Ok(Outcome::ask("More input, please.", []))),
    ("tck-message-response", || Ok(Outcome::Reply(vec![Part::text("Direct message response")]))),
    ("tck-reject-task", || Ok(Outcome::Rejected("rejected".to_owned()))),
    ("tck-artifact-text", || Ok(Outcome::text("Generated text content"))),
    ("tck-artifact-data", || Outcome::data(&json!({ "key": "value", "count": 42 }))),
    ("tck-artifact-file-url", || {
        Ok(Outcome::parts(vec![Part { content: Content::Url("https://example.com/output.txt".to_owned()), ..file() }]))
    }),
    ("tck-artifact-file", || Ok(Outcome::parts(vec![file()]))),
    ("tck-stream-002", || Ok(done())),
    ("tck-stream-artifact-file", || stream(vec![file()])),
    ("tck-stream-artifact-chunked", || stream(vec![Part::text("chunk-1 "), Part::text("chunk-2")])),
    ("tck-stream-", || stream(vec![Part::text("Streamed text content")])),
    ("test-resubscribe-message-id", || {
        progress::status("Working")?;
        wasip2::clocks::monotonic_clock::subscribe_duration(4_000_000_000).block();
        Ok(done())
    }),
];

fn run(request: Request) -> Result {
    let behaviour = BEHAVIOURS.iter().find(|(prefix, _)| request.message.id.starts_with(prefix));
    behaviour.map_or_else(|| Ok(done()), |(_, behave)| behave())
}

fn stream(chunks: Vec<Part>) -> Result {
    let count = chunks.len();
    for (index, chunk) in chunks.into_iter().enumerate() {
        progress::emit(&Artifact::new("result", vec![chunk]), index > 0, index + 1 == count)?;
    }
    Ok(done())
}

fn done() -> Outcome {
    Outcome::Completed(Completion { artifacts: Vec::new(), status: Some("Done".to_owned()), extras: None })
}

fn file() -> Part {
    Part::file("output.txt", "text/plain", "Generated file content")
}
