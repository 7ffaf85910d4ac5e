use std::cmp::Reverse;

use writ_skill::a2a_send::{self, Call, State};
use writ_skill::{Outcome, Request, Result};

writ_skill::skill!(run);

fn run(request: Request) -> Result {
    let (peers, question) = (a2a_send::peers(), request.text());
    let call = |peer: &a2a_send::Peer| Call {
        skill: request.setting("skill"),
        extras: Some(r#"{"timeout_ms":60000}"#.to_owned()),
        ..Call::text(&peer.name, &question)
    };
    let results = a2a_send::send(&peers.iter().map(call).collect::<Vec<_>>());

    let (mut views, mut silent) = (Vec::<(String, Vec<&str>)>::new(), Vec::new());
    for (peer, result) in peers.iter().zip(results) {
        match result {
            Ok(answer) if answer.state == State::Completed => {
                let text = answer.text().trim().to_owned();
                match views.iter_mut().find(|(known, _)| known.to_lowercase() == text.to_lowercase()) {
                    Some((_, holders)) => holders.push(&peer.name),
                    None => views.push((text, vec![&peer.name])),
                }
            }
            Ok(answer) if answer.state == State::Working => {
                silent.push(block(&format!("{} was too slow", peer.name), ""))
            }
            Ok(answer) => silent.push(block(&format!("{} gave no answer", peer.name), &answer.text())),
            Err(error) => silent.push(block(&format!("{} could not be asked", peer.name), error.text())),
        }
    }
    views.sort_by_key(|(_, holders)| Reverse(holders.len()));
    let said = views.iter().map(|(text, holders)| block(&format!("{} said", holders.join(", ")), text));
    let report = said.chain(silent).collect::<Vec<_>>().join("\n\n");
    Ok(match (views.is_empty(), peers.is_empty()) {
        (false, _) => Outcome::text(report),
        (true, false) => Outcome::Failed(report),
        (true, true) => Outcome::Failed("no peer of the panel is enabled".to_owned()),
    })
}

/// Quoted, so that one peer cannot write another's heading.
fn block(heading: &str, text: &str) -> String {
    text.lines().fold(format!("{heading}:"), |block, line| format!("{block}\n> {line}"))
}
