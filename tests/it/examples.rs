//! `writ serve --examples`, and the example skills.

use serde_json::{Value, json};

use crate::support::*;

fn serve_examples(home: &Home) -> (Server, Client) {
    let server = Server::start(&mut home.command("serve --examples --json --listen 127.0.0.1:0"));
    let client = server.client("examples", server.started["examples"]["token"].as_str().unwrap());
    (server, client)
}

#[test]
fn on_a_new_machine_it_prints_all_that_a_newcomer_needs_and_its_curl_line_works() {
    let home = Home::unmade();
    let mut server = Server::spawn(&mut home.command("serve --examples --listen 127.0.0.1:0"));
    let printed = server.read_until(|line| line.starts_with("curl "));
    let words = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    for wanted in [
        "token writ_",
        "echo none",
        "health none",
        "notes kv",
        "query none",
        "overreach was refused",
        "TOOL_NOT_DECLARED",
    ] {
        assert_has(&words, wanted);
    }
    let card = get(printed.split_whitespace().find(|word| word.ends_with("agent-card.json")).unwrap());
    assert_eq!(column(&card.body["skills"], "id"), ["conformance", "echo", "health", "loan", "notes", "query"]);
    let reply =
        Ran::of(home.command_of("sh", "-c").arg(printed.lines().last().unwrap()).env("no_proxy", "*")).expect(0).json();
    assert_eq!(reply["result"]["task"]["artifacts"][0]["parts"][0]["text"], "hello");
}

#[test]
fn run_again_it_issues_a_new_token_keeps_everything_else_and_exposes_nothing_more() {
    let home = Home::unmade();
    home.ok("init");
    home.ok("skill add example:echo --yes --expose");
    let (mut server, demo) = serve_examples(&home);
    let task = demo.send_to("notes", "set door 4711");
    assert_eq!(server.client("main", &demo.token).send("hello").status, 404);
    home.ok("skill hide health --agent examples");
    home.ok(&format!(
        "skill add {} --agent examples --expose",
        home.pack(ECHO, skill_md("private", "required_tools: []"))
    ));
    let state =
        || ["agent list", "skill list --agent examples", "peer list --agent examples"].map(|line| home.json(line));
    let before = state();
    server.stop();

    let (server, again) = serve_examples(&home);
    assert_eq!(state(), before);
    assert_eq!(server.client("examples", &demo.token).send("hello").status, 401);
    assert_eq!(again.get_task(task.id()).answer(), "saved door");
    assert_eq!(again.send_to("notes", "get door").answer(), "4711");
    assert_eq!(again.send_to("private", "hello").status, 403);
}

#[test]
fn it_leaves_alone_an_agent_of_that_name_which_the_operator_made() {
    let home = Home::new();
    home.ok("agent add examples");
    assert_has(&home.unchanged_by(|| home.refused("serve --examples --listen 127.0.0.1:0")), "of its own");
}

#[test]
fn query_answers_questions_about_a_csv_or_json_table() {
    let home = Home::unmade();
    let query =
        |table: &str, query: Value| Ran::of(home.command("run example:query --data").args([&query.to_string(), table]));
    let csv = "\u{feff}city,zip,sales\r\nOslo,0150,3\r\n\"Paris, FR\",75001,10\r\n\r\nOslo,0151,4.5\r\nRome,00100,\r\n";
    let totals = json!({ "group_by": ["city"], "aggregate": [["sum", "sales"]], "sort": ["-sum_sales"], "limit": 2.0 });
    let rows =
        json!([{ "city": "Paris, FR", "count": 1, "sum_sales": 10 }, { "city": "Oslo", "count": 2, "sum_sales": 7.5 }]);
    assert_eq!(query(csv, totals).expect(0).json(), json!({ "count": 3, "rows": rows }));
    let small = json!({ "where": [["sales", "<", 5], ["city", "contains", "sl"]], "select": ["zip"] });
    assert_eq!(query(csv, small).json()["rows"], json!([{ "zip": "0150" }, { "zip": "0151" }]));
    assert_eq!(query(r#"[{"a":1},{"a":2}]"#, json!({ "aggregate": [["avg", "a"]] })).json()["rows"][0]["avg_a"], 1.5);

    assert_has(&query(csv, json!({ "sort": ["town"] })).expect(1).stderr, "the columns are city, zip, sales");
    assert_has(&query("a;b\n1;2,5", json!({})).expect(1).stderr, "set `delimiter`");
    assert_has(
        &query("a;b\n1;2,5", json!({ "delimiter": ";", "aggregate": [["sum", "b"]] })).expect(1).stderr,
        "is no number",
    );
}
