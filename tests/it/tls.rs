//! TLS, served directly and spoken to a peer.

use crate::support::*;

/// A new self-signed certificate, which `caller` then trusts alone.
fn issue(home: &Home, caller: &Home) -> String {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(home.path().join("cert.pem"), issued.cert.pem().replace('\n', "\r\n")).unwrap();
    std::fs::write(caller.path().join("ca.pem"), issued.cert.pem()).unwrap();
    issued.signing_key.serialize_pem()
}

#[test]
fn a_certificate_is_replaced_without_a_restart_and_a_half_replaced_pair_changes_nothing() {
    let (a, b) = (Home::new(), Home::with_echo());
    let install = |key: String| std::fs::write(b.path().join("key.pem"), key).unwrap();
    install(issue(&b, &a));
    b.configure("tls_cert = \"cert.pem\"\ntls_key = \"key.pem\"");
    let server = b.serve();
    let url = b.identity("card_url");
    assert!(url.starts_with("https://") && get(&url.replace("https", "http")).status == 0);
    assert_has(&a.refused(&format!("discover {url} --allow-private")), "certificate");

    a.configure("tls_ca = \"ca.pem\"");
    a.add_peer("b", &b);
    b.ok(&format!("peer add a --public-key {}", a.identity("public_key")));
    b.ok("peer enable a");
    assert_eq!(a.ok("call b one --stream").stdout, "one\n");

    let newer = Home::new();
    let key = issue(&b, &newer);
    server.wait_for_log("still serving the old certificate");
    assert_eq!(a.ok("call b two").stdout, "two\n");
    install(key);
    server.wait_for_log("now serving the new certificate");
    assert_has(&a.refused("call b three"), "certificate");
    std::fs::copy(newer.path().join("ca.pem"), a.path().join("ca.pem")).unwrap();
    assert_eq!(a.ok("call b four").stdout, "four\n");
}

#[test]
fn promise_10_unusable_tls_settings_keep_the_server_from_starting() {
    let home = Home::new();
    std::fs::write(home.path().join("other.pem"), issue(&home, &home)).unwrap();
    issue(&home, &home);
    for (settings, said) in [
        ("tls_cert = \"cert.pem\"", "go together"),
        ("tls_cert = \"missing.pem\"\ntls_key = \"other.pem\"", "cannot read"),
        ("tls_cert = \"other.pem\"\ntls_key = \"other.pem\"", "holds no certificate"),
        ("tls_cert = \"cert.pem\"\ntls_key = \"cert.pem\"", "holds no private key"),
        ("tls_cert = \"cert.pem\"\ntls_key = \"other.pem\"", "is not the key"),
        ("tls_ca = \"other.pem\"", "holds no certificate"),
        ("trusted_proxies = [\"proxy\"]", "addresses or networks"),
    ] {
        home.configure(settings);
        assert_has(&home.refused("serve --listen 127.0.0.1:0"), said);
    }
}
