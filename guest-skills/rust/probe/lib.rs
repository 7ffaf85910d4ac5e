//! The tests' guest. Each line of its message is a step; the answer is what the steps returned, a line each.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use wasip2::sockets::network::IpAddressFamily;
use wasip2::sockets::{instance_network, ip_name_lookup, tcp_create_socket, udp_create_socket};
use writ_skill::{Artifact, Content, Outcome, Part, Pause, Request, Result, json, kv, log, progress};

writ_skill::skill!(run);

static CALLS: AtomicU32 = AtomicU32::new(0);

fn run(request: Request) -> Result {
    let mut said = Vec::new();
    for line in request.text().lines() {
        let words: Vec<&str> = line.split(' ').collect();
        if let Some(outcome) = end(&words)? {
            return Ok(outcome);
        }
        said.extend(step(&words, &request)?);
    }
    Ok(if said.is_empty() { Outcome::artifacts(Vec::new()) } else { Outcome::text(said.join("\n")) })
}

/// The steps that end the turn.
fn end(words: &[&str]) -> Result<Option<Outcome>> {
    Ok(Some(match *words {
        ["output", bytes] => Outcome::text("x".repeat(bytes.parse()?)),
        ["data", json] => Outcome::parts(vec![Content::Data(json.to_owned()).into()]),
        ["metadata", json] => Outcome::parts(vec![Part { metadata: Some(json.to_owned()), ..Part::text("") }]),
        ["file", name] => {
            Outcome::parts(vec![Part { filename: Some(name.to_owned()), ..Content::Raw(vec![0, 1]).into() }])
        }
        ["no-parts"] => Outcome::parts(Vec::new()),
        ["reply", text] => Outcome::Reply(vec![Part::text(text)]),
        ["ask", state] => Outcome::ask("and then?", state),
        ["ask-with", bytes] => Outcome::ask("and then?", vec![0; bytes.parse()?]),
        ["auth"] => {
            Outcome::AuthRequired(Pause { question: vec![Part::text("sign in")], state: Vec::new(), extras: None })
        }
        ["reject", text] => Outcome::Rejected(text.to_owned()),
        ["fail", text] => Outcome::Failed(text.to_owned()),
        _ => return Ok(None),
    }))
}

fn step(words: &[&str], request: &Request) -> Result<Option<String>> {
    let chunk = |id: &str, text: &str| Artifact::new(id, vec![Part::text(text)]);
    match *words {
        ["say", text] => return Ok(Some(text.to_owned())),
        ["calls"] => return Ok(Some((CALLS.fetch_add(1, Ordering::Relaxed) + 1).to_string())),
        ["request"] => return Ok(Some(describe(request))),
        ["wasi"] => return Ok(Some(look_around())),
        ["get", key] => return Ok(Some(kv::get(key)?.map_or(Ok("none".to_owned()), String::from_utf8)?)),
        ["keys", prefix, after, limit] => {
            return Ok(Some(
                kv::keys(prefix, Some(after).filter(|after| !after.is_empty()), limit.parse()?)?.join(","),
            ));
        }
        ["swap", key, expected, value] => {
            let expected = Some(expected.as_bytes()).filter(|expected| *expected != b"none");
            return Ok(Some(kv::swap(key, expected, value.as_bytes())?.to_string()));
        }
        ["set", key, value] => kv::set(key, value.as_bytes())?,
        ["fill", key, bytes] => kv::set(key, &vec![b'x'; bytes.parse()?])?,
        ["delete", key] => kv::delete(key)?,
        ["await", key] => {
            while kv::get(key)?.is_none() {
                sleep(20);
            }
        }
        ["status", text] => progress::status(text)?,
        ["emit", id, text] => progress::emit(&chunk(id, text), false, false)?,
        ["append", id, text] => progress::emit(&chunk(id, text), true, false)?,
        ["emit-data", id, json] => {
            progress::emit(&Artifact::new(id, vec![Content::Data(json.to_owned()).into()]), false, true)?
        }
        ["stream", count, bytes] => {
            let (count, chunk): (u32, _) = (count.parse()?, chunk("stream", &"x".repeat(bytes.parse()?)));
            (0..count).try_for_each(|index| progress::emit(&chunk, index > 0, index + 1 == count))?;
        }
        ["log", text] => log!("{text}"),
        ["log-lines", count] => (0..count.parse::<u64>()?).for_each(|_| log!("{}", "flood ".repeat(100))),
        ["sleep", millis] => sleep(millis.parse()?),
        ["spin"] => while black_box(true) {},
        ["grow", mebibytes] => {
            (0..mebibytes.parse::<u32>()?).for_each(|_| std::mem::forget(black_box(vec![1_u8; 1 << 20])))
        }
        ["recurse"] => recurse(),
        ["panic", text] => panic!("{text}"),
        ["handles"] => loop {
            std::mem::forget(wasip2::cli::stderr::get_stderr());
        },
        ["exit"] => wasip2::cli::exit::exit(Ok(())),
        _ => return Err(format!("unknown step {words:?}").into()),
    }
    Ok(None)
}

fn sleep(millis: u64) {
    wasip2::clocks::monotonic_clock::subscribe_duration(millis * 1_000_000).block();
}

/// Uses the engine's stack and none of the guest's own memory.
#[inline(never)]
fn recurse() {
    if CALLS.fetch_add(1, Ordering::Relaxed) < u32::MAX {
        recurse();
        CALLS.fetch_xor(CALLS.load(Ordering::Relaxed) >> 1, Ordering::Relaxed);
    }
}

fn describe(request: &Request) -> String {
    let texts = |parts: &[Part]| parts.iter().filter_map(Part::as_text).collect::<String>();
    let history: Vec<_> =
        request.history.iter().map(|message| format!("{:?}: {}", message.role, texts(&message.parts))).collect();
    json!({
        "caller": request.caller,
        "task": request.task_id,
        "context": request.context_id,
        "message": request.message.id,
        "state": request.state.as_deref().map(String::from_utf8_lossy),
        "extras": request.extras,
        "history": history,
    })
    .to_string()
}

/// What WASI gives. It only asks for sockets and a name: it never connects.
fn look_around() -> String {
    let network = instance_network::instance_network();
    json!({
        "variables": wasip2::cli::environment::get_environment(),
        "arguments": wasip2::cli::environment::get_arguments(),
        "folders": wasip2::filesystem::preopens::get_directories().len(),
        "stdin": wasip2::cli::stdin::get_stdin().blocking_read(1).is_ok(),
        "tcp": tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).is_ok(),
        "udp": udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).is_ok(),
        "dns": ip_name_lookup::resolve_addresses(&network, "localhost").is_ok(),
        "seconds": wasip2::clocks::wall_clock::now().seconds,
        "random": wasip2::random::random::get_random_u64().to_string(),
    })
    .to_string()
}
