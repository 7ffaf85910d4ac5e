//! The tests' guest for suspending and resuming. Its message is one of:
//!
//! - `pay URL`: three POSTs whose bodies depend on clocks, random numbers, a hash map and a race between two GETs, each
//!   with a line in a file and a status. It answers with what it sent, what came of that, and the file.
//! - `sleep SECONDS`: sleeps between two statuses, and answers with the seconds that its monotonic clock went on.
//! - `read COUNT URL`: reads that many stored keys, and then makes one POST.

use std::collections::HashSet;
use std::hash::{BuildHasher, DefaultHasher, Hasher};

use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{Fields, FutureIncomingResponse, OutgoingRequest, Scheme};
use wasip2::io::poll::poll;
use wasip2::random::{insecure_seed, random};
use writ_skill::{Outcome, Request, Result, fs_read, fs_write, http, json, kv, log, progress};

writ_skill::skill!(run);

const SECOND: u64 = 1_000_000_000;

/// As the standard library seeds its maps where it has WASI.
struct Seeded(u64);

impl BuildHasher for Seeded {
    type Hasher = DefaultHasher;

    fn build_hasher(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(self.0);
        hasher
    }
}

fn run(request: Request) -> Result {
    match request.text().split(' ').collect::<Vec<_>>()[..] {
        ["pay", url] => pay(url),
        ["sleep", seconds] => {
            let before = monotonic_clock::now();
            log!("falling asleep");
            progress::status("asleep")?;
            monotonic_clock::subscribe_duration(seconds.parse::<u64>()? * SECOND).block();
            log!("woken");
            progress::status("awake")?;
            Ok(Outcome::text(((monotonic_clock::now() - before) / SECOND).to_string()))
        }
        ["read", count, url] => {
            (0..count.parse::<u32>()?).try_for_each(|key| kv::get(&key.to_string()).map(drop))?;
            Ok(Outcome::text(post(url, "read")))
        }
        _ => Err("expected `pay URL`, `sleep SECONDS` or `read COUNT URL`".into()),
    }
}

fn pay(url: &str) -> Result {
    let file = format!("out/{}", url.rsplit('/').next().unwrap_or_default());
    let mut letters = HashSet::with_hasher(Seeded(insecure_seed::insecure_seed().0));
    letters.extend('a'..='z');
    progress::status("start")?;
    let racers = [get(&format!("{url}/a"))?, get(&format!("{url}/b"))?];
    let ready = racers.each_ref().map(FutureIncomingResponse::subscribe);
    let first = poll(&ready.each_ref());
    ready.iter().for_each(|ready| ready.block());
    let mut payments = Vec::new();
    for number in 1..=3 {
        let chance = (wall_clock::now().nanoseconds, monotonic_clock::now(), random::get_random_u64());
        let body = format!("{} {first:?} {chance:?}", String::from_iter(&letters));
        payments.push(json!([body, post(&format!("{url}/pay{number}"), &body)]));
        // After a crash it may not be known whether the line was added.
        let _ = fs_write::append(&file, format!("{number}\n").as_bytes());
        progress::status(&format!("paid {number}"))?;
        http::send(&http::Request::new("GET", format!("{url}/after{number}")))?;
    }
    let lines = String::from_utf8(fs_read::read(&file, 0, 1_000)?)?;
    Ok(Outcome::text(json!({ "payments": payments, "file": lines }).to_string()))
}

/// `ok`, or the error.
fn post(url: &str, body: &str) -> String {
    let request = http::Request { body: body.into(), ..http::Request::new("POST", url) };
    http::send(&request).map_or_else(|error| error.to_string(), |_| "ok".to_owned())
}

fn get(url: &str) -> Result<FutureIncomingResponse> {
    let (authority, path) = url.trim_start_matches("http://").split_once('/').ok_or("the URL has no path")?;
    let request = OutgoingRequest::new(Fields::new());
    let is_set = request
        .set_scheme(Some(&Scheme::Http))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some(&format!("/{path}"))));
    is_set.map_err(|()| "the URL is invalid")?;
    Ok(handle(request, None)?)
}
