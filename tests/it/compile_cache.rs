//! What a server prunes from the compile cache, and what it keeps.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::support::*;

fn entries(home: &Home) -> Vec<PathBuf> {
    std::fs::read_dir(home.path().join("cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn holds(home: &Home, digest: &str) -> bool {
    entries(home).iter().any(|path| path.file_name().unwrap().to_string_lossy().starts_with(digest) && path.exists())
}

fn digest(home: &Home, skill: &str) -> String {
    home.json(&format!("skill show {skill}"))["digest"].as_str().unwrap().to_owned()
}

fn age_by_a_month(home: &Home) {
    let then = SystemTime::now() - Duration::from_secs(30 * 24 * 3600);
    let seconds = then.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    home.shell(&format!("touch -h -d @{seconds} home/cache/*"));
}

#[test]
fn old_code_goes_unless_an_installed_skill_or_a_paused_task_needs_it() {
    let home = Home::with_probe();
    let (mut server, alice) = home.serve_alice();
    let (paused, first) = (alice.send("ask saved").id().to_owned(), digest(&home, "probe"));
    server.stop();
    let upgrade = home.pack(ECHO, skill_md("probe", "required_tools: []"));
    home.ok(&format!("skill add {upgrade} --yes"));
    home.ok("skill add example:notes --yes");
    let removed = digest(&home, "notes");
    home.ok("skill remove notes --yes");
    age_by_a_month(&home);
    let needed = [first, digest(&home, "probe")];
    assert!(holds(&home, &removed));

    let server = home.serve();
    wait_until("the removed skill's code to go", || !holds(&home, &removed));
    let alice = server.client("main", &alice.token);
    assert_eq!(alice.resume(&paused, "request").answer_json()["state"], "saved");
    assert_eq!(alice.send("hello").answer(), "hello");
    assert!(needed.iter().all(|digest| holds(&home, digest)));
    // They were kept, and not compiled again.
    for path in entries(&home) {
        assert!(path.metadata().unwrap().modified().unwrap().elapsed().unwrap().as_secs() > 3600, "{path:?}");
    }
}

#[test]
fn of_new_code_that_nothing_needs_only_the_newest_256_mib_stay() {
    let home = Home::with_echo();
    let stray = |age: u64| home.path().join(format!("cache/{age}.cwasm"));
    for age in 1..=5 {
        let file = File::create(stray(age)).unwrap();
        file.set_len(100 << 20).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60 * age)).unwrap();
    }
    let _server = home.serve();
    wait_until("the oldest to go", || !stray(4).exists() && !stray(5).exists());
    assert!((1..=3).all(|age| stray(age).exists()) && holds(&home, &digest(&home, "echo")));
}
