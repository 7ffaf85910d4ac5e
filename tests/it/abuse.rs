//! Floods, hoarded connections, a full disk, hostile files and long running. `TEST_ABUSE=full` runs them at full size.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};
use serde_json::json;

use crate::support::*;

fn raw(path: &str, token: &str, body: &serde_json::Value) -> String {
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: writ\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json"
    );
    format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.to_string().len())
}

fn raw_send(token: &str, skill: &str, text: &str) -> String {
    raw(
        &format!("/a2a/main/skills/{skill}"),
        token,
        &envelope("SendMessage", json!({ "message": message(text, json!({})) })),
    )
}

/// The status of the reply.
fn exchange(stream: &mut BufReader<TcpStream>, request: &str) -> u16 {
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    let head = Vec::from_iter(stream.lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    head[0][9..12].parse().unwrap()
}

/// Repeats each request on connections of its own, while `action` runs and until `count` are answered. Gives the statuses.
/// It fails unless every connection and `action` were served side by side, within the memory that Writ may take.
fn flood(server: &Server, requests: &[String], connections: usize, count: usize, action: impl Fn()) -> BTreeSet<u16> {
    let (answered, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let repeat = |request: &String| {
        let (mut stream, mut statuses) = (BufReader::new(server.connect()), BTreeSet::new());
        while !is_over.load(Ordering::Relaxed) {
            statuses.insert(exchange(&mut stream, request));
            answered.fetch_add(1, Ordering::Relaxed);
        }
        statuses
    };
    std::thread::scope(|scope| {
        let flooders =
            Vec::from_iter(requests.iter().cycle().take(connections).map(|request| scope.spawn(|| repeat(request))));
        let (began, mut slowest, mut served_beside) = (Instant::now(), Duration::ZERO, 0);
        let acted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            while {
                let (start, before) = (Instant::now(), answered.load(Ordering::Relaxed));
                action();
                slowest = slowest.max(start.elapsed());
                served_beside += usize::from(answered.load(Ordering::Relaxed) > before);
                answered.load(Ordering::Relaxed) < count && !flooders.iter().any(|flooder| flooder.is_finished())
            } {}
        }));
        is_over.store(true, Ordering::Relaxed);
        let statuses = Vec::from_iter(flooders.into_iter().map(|flooder| flooder.join().unwrap()));
        acted.unwrap();
        let peak = server.mebibytes("VmHWM");
        println!(
            "{answered:?} answers in {:.1?}; slowest action beside them {slowest:.1?}; {peak} MiB",
            began.elapsed()
        );
        assert!(statuses.iter().all(|of_one| !of_one.is_empty()), "a connection got no answer");
        // An action that the flood starved would be served once, when that is over.
        assert!(served_beside >= if count > 0 { 3 } else { 1 }, "{served_beside} actions were served during the flood");
        assert!(peak < 250, "{peak} MiB");
        statuses.into_iter().flatten().collect()
    })
}

fn with_both_skills(limits: &str) -> Home {
    let home = Home::with_probe();
    home.ok("skill add example:echo --yes --expose");
    home.configure(&format!("[limits]\n{limits}"));
    home
}

fn serve_under(home: &Home, shell: &str) -> Server {
    Server::start(
        home.command_of("bash", "-c").arg(format!("{shell}; exec {} serve --json --listen 127.0.0.1:0", *WRIT)),
    )
}

#[test]
fn past_ten_times_its_load_it_refuses_serves_a_modest_peer_and_recovers_at_once() {
    // That skill may run and queue `room` calls, and ten times as many are sent.
    let room = sized(4, 32);
    let home = with_both_skills(&format!("instances = {room}\nqueue_length = {}", room / 2));
    let (hasty, greedy) = (home.token("hasty"), home.token("greedy --rate unlimited --concurrency unlimited"));
    let (server, alice) = home.serve_alice();
    let requests = [raw_send(&hasty, "probe", "sleep 50"), raw_send(&greedy, "probe", "sleep 50")];
    home.ok("peer set hasty --rate 5");
    let is_served = || assert_eq!(alice.send_to("echo", "hello").answer(), "hello");
    assert_eq!(flood(&server, &requests, 20 * room, sized(2_000, 500_000), is_served), [200, 429, 503].into());
    assert_eq!(alice.send_to("probe", "say again").answer(), "again");
}

#[test]
fn a_flood_of_bad_tokens_and_handshakes_fills_neither_the_trail_nor_memory() {
    let home = Home::with_echo();
    let (server, alice) = home.serve_alice();
    let requests = [
        raw_send("writ_wrong", "echo", "hi"),
        raw_send("a.forged.token", "echo", "hi"),
        raw("/a2a-auth/main/challenge", "", &json!({ "card": Ethos::stranger("http://127.0.0.1").card() })),
        raw(
            "/a2a-auth/main/response",
            "",
            &json!({ "nonce": "n", "timestamp": now(), "signature": "", "fingerprint": "0".repeat(32) }),
        ),
    ];
    let is_served = || assert_eq!(alice.send("hello").answer(), "hello");
    assert_eq!(flood(&server, &requests, sized(8, 128), sized(3_000, 500_000), is_served), [401, 403, 429].into());
    assert!(home.audit("--denied").len() < 100);
}

#[test]
fn idle_slow_and_deaf_connections_shut_out_no_peer_even_when_descriptors_run_short() {
    let own = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own.maximum, ..own }).unwrap();
    let home = with_both_skills(
        "header_timeout = '1h'\nbody_timeout = '1h'\nwrite_timeout = '1h'\nstranger_rate = 'unlimited'",
    );
    let (token, count) = (home.token("alice --rate unlimited"), sized(300, 5_000));
    for shell in ["ulimit -S -n 128", "ulimit -n 128"] {
        let server = serve_under(&home, shell);
        let mut known = BufReader::new(server.connect());
        assert_eq!(exchange(&mut known, &raw_send(&token, "echo", "hi")), 200);
        let cards = "GET /.well-known/agent-card.json HTTP/1.1\r\nHost: writ\r\n\r\n".repeat(sized(1, 20));
        let hoard = |sent: &str| {
            let mut stream = server.connect();
            let _ = stream.write_all(sent.as_bytes());
            stream
        };
        let slow = raw_send("writ_wrong", "echo", "hi");
        let kinds = ["", &slow[..40], &slow[..slow.len() - 1], &cards];
        let _hoarded = Vec::from_iter(kinds.into_iter().cycle().take(count).map(hoard));

        // Reading a key takes a new connection to the store.
        let alice = server.client("main", &token);
        assert_eq!(alice.send_to("probe", "set k v\nget k").answer(), "v");
        assert_eq!(exchange(&mut known, &raw_send(&token, "echo", "hi")), 200);
        wait_until("readiness", || get(&server.admin_url("/readyz")).status == 200);
        println!("{shell}: {} descriptors, {} MiB", server.descriptors(), server.mebibytes("VmHWM"));
        assert_eq!(server.descriptors() > 128, shell.contains("-S"));
        assert!(server.mebibytes("VmHWM") < 400);
    }
}

#[test]
fn when_the_disk_takes_no_more_calls_are_refused_and_nothing_acknowledged_is_lost() {
    let home = Home::with_probe();
    let token = home.token("alice --rate unlimited");
    let server = serve_under(&home, "trap '' XFSZ");
    let (alice, text) = (server.client("main", &token), "x".repeat(20_000));
    let limit = |current| prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    limit(Some(1 << 20));
    let mut told = Vec::new();
    let refused = wait_for("a refusal", || {
        let reply = alice.send(&format!("say {text}"));
        if reply.status != 200 {
            return Some(reply);
        }
        told.push(reply.id().to_owned());
        None
    });
    assert_eq!(refused.refusal(), (503, "STORE_UNAVAILABLE"));
    limit(None);
    told.push(alice.send(&format!("say {text}")).id().to_owned());
    drop(server);

    let server = home.serve();
    assert!(told.len() > 1 && told.iter().all(|id| server.client("main", &token).get_task(id).answer() == text));
    home.ok("audit verify");
}

#[test]
fn a_file_built_to_be_slow_or_huge_to_compile_is_refused_while_calls_are_served() {
    // Each of the nested blocks is a place where every local may have another value.
    let (locals, blocks) = (2_000, 20_000);
    let branch = |n| format!("block local.get 0 br_if 0 local.get {} local.set {} ", (n + 1) % locals, n % locals);
    let reads = String::from_iter((0..locals).map(|n| format!("i32.const 0 local.get {n} i32.store ")));
    let body = String::from_iter((0..blocks).map(branch)) + &"end ".repeat(blocks) + &reads;
    let module =
        format!("(core module (memory 1) (func (export \"f\") (param i32) (local{}) {body}))", " i32".repeat(locals));
    let quick = [("compile_timeout = '1s'", "took longer"), ("compile_memory = '200MiB'", "memory")];
    for (limit, cause) in if sized(0, 1) == 0 { &quick[..] } else { &[("", "COMPILE_FAILED")] } {
        let home = with_both_skills(limit);
        let file =
            home.read(&home.pack(&crate::admission::echo_with(&module), skill_md("heavy", "required_tools: []")));
        let (key, (server, alice), began) = (home.api_key("admin"), home.serve_alice(), Instant::now());
        let upload = server
            .admin(&key)
            .request("POST", "/agents/main/skills?yes=true")
            .header("content-type", "application/wasm")
            .body(file);
        let upload = std::thread::spawn(|| Response::of(upload.timeout(3 * PATIENCE)));
        let mut served = 0;
        while !upload.is_finished() {
            assert_eq!(alice.send_to("echo", "hello").answer(), "hello");
            served += usize::from(!upload.is_finished());
        }
        // One large allocation ends the compiler at once under a small limit, which leaves no time to serve anything.
        assert!(served > 1 || *cause == "memory", "no call was served while it compiled");
        let refusal = upload.join().unwrap().text;
        println!("after {:.1?}: {refusal}", began.elapsed());
        assert_has(&refusal, cause);
    }
}

#[test]
fn memory_and_descriptors_stay_flat_while_skills_are_upgraded_under_load() {
    let home = with_both_skills("task_retention = '10s'");
    let (server, alice) = home.serve_alice();
    let (versions, began, samples) = (AtomicUsize::new(0), Instant::now(), std::sync::Mutex::new(Vec::new()));
    let upgrade = || {
        let version = versions.fetch_add(1, Ordering::Relaxed);
        let file = home.pack(ECHO, skill_md("echo", &format!("version: v{version}\nrequired_tools: []")));
        home.ok(&format!("skill add {file} --yes"));
        assert_eq!(alice.below("/skills/probe").stream("emit a 1").count(), 4);
        samples.lock().unwrap().push((server.mebibytes("RssAnon"), server.descriptors()));
    };
    let requests = [raw_send(&alice.token, "echo", "hi"), raw_send(&alice.token, "probe", "set k v\nget k\nsleep 5")];
    let soak = || {
        while versions.load(Ordering::Relaxed) < 16 || began.elapsed() < Duration::from_secs(sized(0, 600) as u64) {
            upgrade();
        }
    };
    assert_eq!(flood(&server, &requests, sized(2, 8), 0, soak), [200].into());

    let samples = samples.into_inner().unwrap();
    let quarters = Vec::from_iter(samples.chunks_exact(samples.len() / 4));
    let peaks =
        |quarter: &&[(usize, usize)]| quarter.iter().fold((0, 0), |top, each| (top.0.max(each.0), top.1.max(each.1)));
    let peaks = Vec::from_iter(quarters.iter().map(peaks));
    println!("{versions:?} upgrades; MiB and descriptors in each quarter: {peaks:?}");
    // The quick form ends while SQLite's page caches, of 8 MiB for the writer and 2 MiB for each reader, still fill.
    let allowance = sized(16, 2);
    assert!(peaks[3].0 <= peaks[1].0 + allowance && peaks[3].1 <= peaks[1].1 + 6, "{peaks:?}");
}

#[test]
fn a_long_list_in_a_request_is_refused_before_it_takes_memory() {
    let home = Home::with_echo();
    home.configure("[limits]\nmemory_budget = '512MiB'");
    let (server, alice) = home.serve_alice();
    let chat = Client::new(server.url("/v1/chat/completions"), &alice.token);
    let (new, old) = (|more| json!({ "message": message("hi", more) }), || json!({ "message": old_message("hi") }));
    let with = |mut params: serde_json::Value, path: &[&str]| {
        *path.iter().fold(&mut params, |value, key| &mut value[*key]) = "LIST".into();
        params
    };
    let constraints = ["metadata", EXTENSION, "maxTools"];
    let mut push = old();
    push["configuration"]["pushNotificationConfig"]["url"] = "https://a.test".into();
    let requests = [
        ("SendMessage", with(new(json!({})), &["message", "extensions"]), "\"a\""),
        ("SendMessage", with(new(json!({})), &["message", "referenceTaskIds"]), "\"a\""),
        ("SendMessage", with(new(json!({})), &["message", "parts"]), r#"{"text":""}"#),
        ("SendMessage", with(new(json!({})), &["configuration", "acceptedOutputModes"]), "\"a\""),
        ("SendMessage", with(new(json!({})), &constraints), "\"a\""),
        ("message/send", with(old(), &["message", "extensions"]), "\"a\""),
        ("message/send", with(old(), &["message", "referenceTaskIds"]), "\"a\""),
        ("message/send", with(old(), &["configuration", "acceptedOutputModes"]), "\"a\""),
        (
            "message/send",
            with(push, &["configuration", "pushNotificationConfig", "authentication", "schemes"]),
            "\"a\"",
        ),
        (
            "tasks/send",
            with(json!({ "id": "t", "message": old_message("hi") }), &["message", "parts"]),
            r#"{"text":""}"#,
        ),
    ];
    let fill = |body: serde_json::Value, item: &str| {
        body.to_string()
            .replace("\"LIST\"", &format!("[{}{item}]", format!("{item},").repeat(7_600_000 / (item.len() + 1))))
    };
    let turn = r#"{"role":"user"}"#;
    let before = server.mebibytes("VmHWM");
    for (method, params, item) in requests {
        assert_has(&alice.post(fill(envelope(method, params), item)).text, "a list may have 1000 items at most");
    }
    assert_has(&chat.post(fill(json!({ "model": "main", "messages": "LIST" }), turn)).text, "10000 items at most");
    let content = json!({ "model": "main", "messages": [{ "role": "user", "content": "LIST" }] });
    assert_has(&chat.post(fill(content, r#"{"text":""}"#)).text, "1000 parts at most");
    // Each request was charged four times its body. Its items alone would take 60 MiB.
    assert!(server.mebibytes("VmHWM") < before + 56, "{} MiB, from {before}", server.mebibytes("VmHWM"));
    assert_eq!(alice.send_with("hi", json!({ "extensions": vec!["a"; 1000] })).answer(), "hi");
}

#[test]
fn more_skills_than_there_are_descriptors_to_spare_are_all_served() {
    let home = Home::new();
    let files = Vec::from_iter((0..50).map(|n| home.pack(ECHO, skill_md(&format!("s{n}"), "required_tools: []"))));
    files.iter().for_each(|file| drop(home.ok(&format!("skill add {file} --expose"))));
    home.configure("[limits]\nheader_timeout = '1h'");
    let (token, server) = (home.token("alice"), serve_under(&home, "ulimit -n 112"));
    let alice = || server.client("main", &token);
    (0..50).for_each(|n| assert_eq!(alice().send_to(&format!("s{n}"), "hi").answer(), "hi"));
    let _idle = Vec::from_iter((0..54).map(|_| server.connect()));
    (0..50).for_each(|n| assert_eq!(alice().send_to(&format!("s{n}"), "hi").answer(), "hi"));
}
