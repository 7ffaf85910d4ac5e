//! The routes that take no credential: their rate, their size, and whose address counts.

use serde_json::json;

use crate::support::*;

const CARD: &str = "/.well-known/agent-card.json";

fn from(server: &Server, address: &str, method: &str, path: &str) -> Response {
    Response::of(
        Client::new(server.url(""), "").request(method, path).header("x-forwarded-for", address).json(&json!({})),
    )
}

#[test]
fn cards_and_handshakes_are_limited_by_socket_address_whatever_a_header_claims() {
    let home = Home::with_echo();
    home.configure("[limits]\nstranger_rate = 1");
    let (server, alice) = home.serve_alice();
    let ethos_card = format!("{CARD}?personality=main");
    for (method, path) in [
        ("GET", CARD),
        ("GET", &ethos_card),
        ("POST", "/a2a-auth/main/challenge"),
        ("POST", "/a2a-auth/nobody/response"),
    ] {
        let mut claimed = (0..u32::MAX).map(std::net::Ipv4Addr::from_bits);
        let limited = wait_for("a 429", || {
            Some(from(&server, &claimed.next()?.to_string(), method, path)).filter(|reply| reply.status == 429)
        });
        assert_eq!(limited.header("retry-after"), "1");
    }
    assert_eq!((alice.card().status, alice.send("hi").answer()), (200, "hi"));
}

#[test]
fn a_named_proxy_is_believed_for_the_address_that_it_added() {
    let home = Home::new();
    home.configure("trusted_proxies = [\"127.0.0.1\", \"10.0.0.0/8\"]\n[limits]\nstranger_rate = 1");
    let server = home.serve();
    let mut forged = 0..;
    wait_until("a 429", || {
        from(&server, &format!("{}, 192.0.2.1, 10.1.1.1", forged.next().unwrap()), "GET", CARD).status == 429
    });
    assert_eq!(from(&server, "192.0.2.1, 192.0.2.2", "POST", "/a2a-auth/main/challenge").status, 400);
    assert_eq!(home.audit("--denied")[0]["detail"], "address=192.0.2.2");
}

#[test]
fn a_handshakes_body_is_capped_and_an_unknown_agent_looks_like_a_disabled_one() {
    let home = Home::new();
    home.ok("agent add off");
    let server = home.serve();
    assert_eq!(
        Ethos::stranger(&server.url("")).step("challenge", &json!({ "card": { "id": "x".repeat(300_000) } })).status,
        413
    );
    for (method, path) in
        [("POST", "/a2a-auth/AGENT/challenge".to_owned()), ("GET", format!("{CARD}?personality=AGENT"))]
    {
        let [off, unknown] = ["off", "nobody"].map(|agent| from(&server, "", method, &path.replace("AGENT", agent)));
        assert_eq!((off.status, &off.body["error"], &off.text), (404, &json!("NOT_FOUND"), &unknown.text));
    }
}

#[test]
fn status_and_serve_warn_of_a_public_url_that_cannot_be_right() {
    let home = Home::with_echo();
    for (settings, warning) in [
        ("", ""),
        ("public_url = \"https://a.example/x\"\nbehind_tls_proxy = true", ""),
        ("public_url = \"http://localhost:7420\"", ""),
        ("behind_tls_proxy = true", "only this machine"),
        ("public_url = \"http://a.example\"\nbehind_tls_proxy = true", "must use https"),
        ("public_url = \"https://a.example\"", "neither `tls_cert` nor `behind_tls_proxy`"),
        ("public_url = \"http://a.example:7420\"", "only on loopback"),
        ("public_url = \"http://0.0.0.0:7420\"", "no address to connect to"),
        ("public_url = \"http://127.0.0.1:7420/x\"", "port and path"),
        ("public_url = \"http://127.0.0.1:1\"", "port and path"),
    ] {
        home.configure(settings);
        let warnings = home.json("status")["warnings"].take();
        assert_eq!(warnings.as_array().unwrap().len(), usize::from(!warning.is_empty()), "{settings}: {warnings}");
        assert_has(&warnings.to_string(), warning);
    }
    home.serve().wait_for_log("port and path");
}
