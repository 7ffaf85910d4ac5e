//! `writ.toml`, variables, and the files of a home.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn promise_10_a_setting_is_enforced_or_rejected() {
    let home = Home::new();
    for (toml, cause) in [
        ("lisen = '127.0.0.1:1'", "`lisen` in"),
        ("[limit]\ncall_memory = '1MiB'", "there is no such setting"),
        ("[limits]\ncall_memroy = '1MiB'", "there is no such limit"),
        ("[limits]\ncall_timeout = 30", "with its unit"),
        ("[limits]\ncall_memory = '5GiB'", "to 4GiB"),
        ("[limits]\ninstances = 0", "from 1 to"),
        ("listen = 7420", "an address and a port"),
        ("behind_tls_proxy = 'yes'", "true or false"),
        ("public_url = 'example.com'", "expected a URL"),
        ("store = 'postgres://user:hunter2@127.0.0.1/writ?sslmode=prefer'", "verify-full or disable"),
        ("\nlisten = 127.0.0.1:1", "line 2"),
    ] {
        home.configure(toml);
        let refusal = home.refused("status");
        assert_has(&refusal, cause);
        assert_lacks(&refusal, "hunter2");
    }
    home.configure("");
    assert_has(&Ran::of(home.command("status").env("WRIT_LIMITS_TYPO", "1")).expect(1).stderr, "WRIT_LIMITS_TYPO");
    assert_has(&home.refused("init --public-url https://elsewhere.example.com"), "set `public_url");
    for line in [
        "serve --agent main",
        "audit --denied verify",
        "peer set alice",
        "skill limit echo",
        "agent enable a --agent b",
    ] {
        home.run(line).expect(2);
    }
}

#[test]
fn the_file_is_read_however_it_was_saved_and_a_variable_wins_over_it() {
    let home = Home::with_echo();
    let memory = |command: &mut std::process::Command| {
        Ran::of(command).expect(0).json()["limits"]["memory_bytes"].as_u64().unwrap() >> 20
    };
    for toml in [
        "\u{feff}# Café\r\n[limits]\r\ncall_memory = \"32MiB\" # less\r\n",
        "limits.call_memory = '32 MiB'",
        "limits = { \"call_memory\" = 33_554_432 }",
    ] {
        home.configure(toml);
        assert_eq!(memory(&mut home.command("skill show echo --json")), 32, "{toml:?}");
    }
    assert_eq!(memory(home.command("skill show echo --json").env("WRIT_LIMITS_CALL_MEMORY", "16MiB")), 16);
}

#[test]
fn a_home_from_a_newer_version_is_refused_and_left_as_it_was() {
    let home = Home::with_echo();
    home.database().pragma_update(None, "user_version", 999).unwrap();
    let bytes = || std::fs::read(home.path().join("writ.db")).unwrap();
    let before = bytes();
    for command in
        ["status", "init", "skill add example:health --yes", "serve --examples --listen 127.0.0.1:0", "audit verify"]
    {
        assert_has(&home.refused(command), "newer version of writ");
    }
    assert!(bytes() == before);
}

#[test]
fn the_home_is_private_and_opens_only_with_its_master_key() {
    let home = Home::new();
    let key_file = home.path().join("master.key");
    for path in [home.path(), key_file.clone(), home.path().join("writ.db")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    std::fs::set_permissions(&key_file, PermissionsExt::from_mode(0o644)).unwrap();
    assert_has(&home.refused("status"), "chmod 600");

    let key = std::fs::read_to_string(&key_file).unwrap();
    std::fs::remove_file(&key_file).unwrap();
    assert_has(&home.refused("init"), "is missing; restore it");
    assert!(!key_file.exists());
    assert_has(
        &Ran::of(home.command("status").env("WRIT_MASTER_KEY", "0".repeat(64))).expect(1).stderr,
        "does not open this store",
    );
    Ran::of(home.command("audit verify").env("WRIT_MASTER_KEY", key)).expect(0);
}

#[test]
fn promise_10_an_unknown_variable_that_is_close_to_a_real_one_is_an_error() {
    let home = Home::new();
    for (typo, meant) in [
        ("WRIT_LISTN", "WRIT_LISTEN"),
        ("WRIT_STROE", "WRIT_STORE"),
        ("WRIT_MASTERKEY", "WRIT_MASTER_KEY"),
        ("WRIT_home", "WRIT_HOME"),
        ("WRIT_BEHIND_TLS_PROXIE", "WRIT_BEHIND_TLS_PROXY"),
        ("WRIT_LIMIT_PEER_RATE", "WRIT_LIMITS_PEER_RATE"),
        ("WRIT_CALL_TIMEOUT", "WRIT_LIMITS_CALL_TIMEOUT"),
    ] {
        assert_has(&Ran::of(home.command("status").env(typo, "1")).expect(1).stderr, &format!("did you mean {meant}?"));
    }
    // Kubernetes sets these for a service named `writ`.
    let unrelated = ["WRIT_PORT", "WRIT_SERVICE_HOST", "WRIT_SERVICE_PORT", "WRIT_PORT_7420_TCP", "WRIT_ADMIN_PORT"];
    Ran::of(home.command("status").envs(unrelated.map(|name| (name, "1")))).expect(0);
}
