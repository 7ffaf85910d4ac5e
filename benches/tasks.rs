//! Through a real server: how soon a cancel frees a guest's instance, and how streaming scales with its chunks.

#[allow(dead_code, unused_macros, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;
use support::Home;

const ROUNDS: usize = 50;

fn main() {
    let home = Home::with_probe();
    // With one instance, the next call cannot start until the cancelled guest is gone.
    home.configure("[limits]\ninstances = 1\ntool_calls = 100000");
    let (_server, alice) = home.serve_alice();

    let plain = measure("a plain call", || time(|| assert_eq!(alice.send("say hi").answer(), "hi")));
    for step in ["spin", "sleep 600000"] {
        let cancel = measure(&format!("cancel `{step}`, then a plain call"), || {
            let mut stream = alice.stream(&format!("status started\n{step}"));
            let id = stream.opening();
            time(|| {
                assert_eq!(alice.rpc("CancelTask", json!({ "id": id })).state(), "CANCELED");
                assert_eq!(alice.send("say hi").answer(), "hi");
            })
        });
        println!("  {:.1} times a plain call", cancel.div_duration_f64(plain));
    }

    let [few, many] = [1_000, 10_000].map(|chunks| {
        let stream = || assert_eq!(alice.stream(&format!("stream {chunks} 100")).count(), chunks + 3);
        measure(&format!("stream {chunks} chunks"), || time(stream))
    });
    println!("  {:.1} times as long", many.div_duration_f64(few));
}

/// Prints the median and the slowest round, and returns the median.
fn measure(what: &str, round: impl Fn() -> Duration) -> Duration {
    let mut times: Vec<Duration> = (0..ROUNDS).map(|_| round()).collect();
    times.sort();
    println!("{what}: median {:.1?}, slowest {:.1?}", times[ROUNDS / 2], times[ROUNDS - 1]);
    times[ROUNDS / 2]
}

fn time(action: impl FnOnce()) -> Duration {
    let start = Instant::now();
    action();
    start.elapsed()
}
