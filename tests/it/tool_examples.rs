//! The examples that use files, the web, a model and peers.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn search_finds_the_best_lines_in_a_folder() {
    let home = Home::unmade();
    fs::create_dir_all(home.work().join("docs/legal")).unwrap();
    home.write("docs/faq.txt", "Our policy is simple.\n");
    home.write("docs/legal/terms.md", "\u{feff}# Terms\r\nThe Refund Policy gives 30 days.\r\n");
    home.write("docs/logo.png", "refund policy\0");
    assert_has(&home.refused("run example:search refund"), "--grant fs-read=docs=FOLDER");
    let found = home.run_with("run example:search --grant fs-read=docs=docs", "refund policy?").expect(0).stdout;
    assert_eq!(found, "legal/terms.md:2: The Refund Policy gives 30 days.\nfaq.txt:1: Our policy is simple.\n");
}

#[test]
fn save_report_files_a_report_under_its_caller() {
    let home = Home::new();
    fs::create_dir(home.work().join("reports")).unwrap();
    assert_has(
        &home.ok("skill add example:save-report --yes --expose").stderr,
        "writ grant save-report fs-write reports=FOLDER",
    );
    home.ok("grant save-report fs-write reports=reports/{caller}");
    let (_server, alice) = home.serve_alice();
    let reply = alice.send_with(
        "",
        json!({ "parts": [{ "text": "# ../Week 1\nAll well." }, { "raw": "aGk=", "filename": "../a.csv" }] }),
    );
    let report = home
        .work()
        .join("reports/alice")
        .join(reply.answer().strip_prefix("saved week-1-").map(|rest| format!("week-1-{rest}")).unwrap());
    assert_eq!(
        [&report, &report.with_file_name("1-a.csv")].map(|path| fs::read_to_string(path).unwrap()),
        ["# ../Week 1\nAll well.", "hi"]
    );
}

#[test]
fn summarise_follows_a_redirect_and_borrows_the_homes_model_when_it_is_only_run() {
    let mock = Mock::start(|request, _| match request.path() {
        "/old" => drop(request.answer("301 Moved\r\nLocation: /page", "")),
        "/page" => drop(request.answer(
            "200 OK\r\nContent-Type: text/html",
            "<nav>Menu</nav><script>a<b</script><p>Cats &amp; <b>dogs</b></p>",
        )),
        _ => request.json(completion("About pets.", 1)),
    });
    let home = Home::new();
    home.run_fed("secret set key", "the-secret").expect(0);
    home.ok(&format!("model add small --url {} --secret key --allow-private", mock.url));
    let run = |path: &str| {
        home.run_with(
            &format!("run example:summarise {0}/old --allow-private --grant llm --grant", mock.url),
            &format!("http=GET {}{path}", mock.url),
        )
    };
    assert_has(&run("/old").expect(1).stderr, "NO_RULE");
    assert_eq!(home.unchanged_by(|| run("/*")).expect(0).stdout, "About pets.\n");
    let asked = mock.seen().pop().unwrap();
    assert_eq!(
        (column(&asked.body["messages"], "content")[1].lines().nth(1), asked.headers["authorization"].as_str()),
        (Some("Cats & dogs"), "Bearer the-secret")
    );
}

#[test]
fn panel_merges_the_answers_that_agree() {
    let saying = |text: &'static str| {
        Mock::agent(move |request| request.result(json!({ "task": remote_task("COMPLETED", &[text]) })))
    };
    let (home, mocks) = (
        Home::new(),
        [saying("No."), saying("Yes."), saying("yes.\n"), Mock::agent(|request| drop(request.answer("403 No", "")))],
    );
    ["a", "b", "c", "d"].iter().zip(&mocks).for_each(|(name, mock)| home.add_open_peer(name, &mock.url));
    home.ok("skill add example:panel --yes --expose");
    home.ok("grant panel a2a-send a b c d");
    let (_server, alice) = home.serve_alice();
    assert_eq!(
        alice.send("Well?").answer(),
        "b, c said:\n> Yes.\n\na said:\n> No.\n\nd could not be asked:\n> PEER_REFUSED: the answer was HTTP 403 Forbidden"
    );
}
