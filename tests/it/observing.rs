//! Metrics, logs, trace context and completions.

use serde_json::{Value, json};

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

#[test]
fn no_label_is_a_strangers_or_a_peers_to_choose() {
    let home = Home::with_echo();
    let (server, alice) = home.serve_alice();
    alice.send_to("chosen", "hi");
    alice.rpc("chosen", json!({}));
    server.client("chosen", "chosen").send("hi");
    alice.send("chosen").answer();
    let metrics = get(&server.admin_url("/metrics")).text;
    assert_lacks(&metrics, "chosen");
    assert_has(&metrics, r#"writ_calls_total{agent="main",skill="echo",state="completed"} 1"#);
    for reason in ["FORBIDDEN_SCOPE", "METHOD_NOT_FOUND", "NOT_FOUND"] {
        assert_has(&metrics, &format!(r#"writ_refusals_total{{reason="{reason}"}} 1"#));
    }
}

#[test]
fn a_traceparent_reaches_every_tool_and_the_json_log_has_a_span_for_the_call() {
    let reach = Reach::agreeable();
    reach.home.configure("log_format = \"json\"");
    let (server, alice) = reach.home.serve_alice();
    let steps = json!([["http", "GET", reach.url("/open/a")], ["chat", [["untrusted", "hi"]]], ["send", [{ "peer": "far", "text": "hi" }]], ["read", "none/a"]]);
    let send = |header: &str| {
        let request = alice.rpc_request("SendMessage", json!({ "message": message(&steps.to_string(), Value::Null) }));
        Response::of(request.header("traceparent", header))
    };
    let task = send(&format!("00-{TRACE}-b7ad6b7169203331-01"));
    let log = server.wait_for_log("call ended");
    let lines = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let [denial, end] = &lines[lines.len() - 2..] else { panic!() };
    assert_eq!(
        json!([end["span"]["task"], end["span"]["peer"], end["state"], denial["span"]]),
        json!([task.id(), "alice", "completed", end["span"]])
    );
    let onward = end["span"]["traceparent"].as_str().unwrap();
    assert!(
        onward.starts_with(&format!("00-{TRACE}-")) && onward.ends_with("-01") && !onward.contains("b7ad6b7169203331")
    );

    send(&format!("00-{}-b7ad6b7169203331-01", "0".repeat(32))).answer();
    let heard = Vec::from_iter(
        reach.requests().iter().map(|seen| seen.headers.get("traceparent").cloned().unwrap_or_default()),
    );
    assert_eq!(heard, [onward, onward, onward, "", "", ""]);
}

#[test]
fn bash_completes_a_command() {
    let script = "source <(writ completions bash); COMP_WORDS=(writ who); COMP_CWORD=1; _writ writ who writ; echo \"${COMPREPLY[@]}\"";
    assert_eq!(Home::unmade().shell(script).stdout, "who-can\n");
}
