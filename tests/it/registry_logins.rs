//! What `docker login` stored counts.

use serde_json::json;

use crate::support::*;

#[test]
fn an_identity_token_is_exchanged_at_the_registrys_token_service() {
    let registry = Mock::start(|request, url| match request.path() {
        "/token" => request.json(json!({ "access_token": "the-access-token" })),
        _ if request.headers.contains_key("authorization") => drop(request.answer("404 No", "")),
        _ => drop(
            request.answer(&format!("401 No\r\nWWW-Authenticate: Bearer realm=\"{url}/token\",service=\"mock\""), ""),
        ),
    });
    let (home, address) = (Home::new(), registry.url.trim_start_matches("http://"));
    home.write(
        "docker/config.json",
        json!({ "auths": { address: { "auth": "MDA6", "identitytoken": "the-refresh-token" } } }).to_string(),
    );
    Ran::of(
        home.command(&format!("inspect oci://{address}/team/echo:1")).env("DOCKER_CONFIG", home.work().join("docker")),
    )
    .expect(1);
    let seen = registry.seen();
    let form = &seen.iter().find(|seen| seen.method == "POST").unwrap().text;
    [
        "grant_type=refresh_token",
        "refresh_token=the-refresh-token",
        "service=mock",
        "scope=repository%3Ateam%2Fecho%3Apull",
    ]
    .iter()
    .for_each(|pair| assert_has(form, pair));
    assert_eq!(seen.last().unwrap().headers["authorization"], "Bearer the-access-token");
}
