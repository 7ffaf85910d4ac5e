//! A URL with several hosts, and a real standby.

use std::net::TcpListener;

use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_leaves_a_primary_that_has_turned_read_only_and_is_unready_until_there_is_another() {
    let old = Postgres::new();
    let new = old.standby();
    // It takes connections, and says nothing.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = [silent.local_addr().unwrap(), new.address, old.address];
    let [names, ports] =
        [hosts.map(|host| host.ip().to_string()), hosts.map(|host| host.port().to_string())].map(|list| list.join(","));
    let home = Home::unmade();
    std::fs::create_dir(home.path()).unwrap();
    home.configure(&format!("store = 'postgres://writ@/postgres?host={names}&port={ports}'\n[limits]\nlease = '2s'"));
    home.ok("init");
    home.ok("agent enable");
    home.add_probe("probe", "");
    let (server, alice) = home.serve_alice();
    alice.send("set kept yes");

    old.sql("ALTER SYSTEM SET default_transaction_read_only = on");
    old.sql("SELECT pg_reload_conf()");
    let is_ready = || get(&server.admin_url("/readyz")).status == 200;
    wait_until("it to be unready", || !is_ready());
    let written = old.sql("SELECT pg_current_wal_flush_lsn()");
    wait_until("the standby", || new.sql(&format!("SELECT pg_last_wal_replay_lsn() >= '{written}'")) == "t");
    new.sql("SELECT pg_promote()");
    wait_until("it to be ready", is_ready);
    assert_eq!(alice.send("get kept\nset later yes\nget later").answer(), "yes\nyes");
    assert_eq!([&old, &new].map(|postgres| postgres.sql("SELECT count(*) FROM kv")), ["1", "2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslrootcert_may_name_the_certificate_that_the_server_signed_itself() {
    let (postgres, home) = (Postgres::new(), Home::unmade());
    // As PostgreSQL's manual makes it: an authority, with no alternative name.
    let own = |last_year: i32| {
        let (mut parameters, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        (parameters.self_signed(&key).unwrap().pem(), key.serialize_pem())
    };
    postgres.sql("ALTER SYSTEM SET ssl = on");
    let (valid, expired) = (own(2999), own(2001));
    for ((certificate, key), trusted, code) in
        [(&valid, &valid.0, 0), (&valid, &own(2999).0, 1), (&expired, &expired.0, 1)]
    {
        postgres.write("server.crt", certificate);
        postgres.write("server.key", key);
        postgres.stop();
        postgres.start();
        home.write("root.crt", trusted);
        let url =
            format!("{}?sslmode=verify-full&sslrootcert={}", postgres.url(), home.work().join("root.crt").display());
        Ran::of(home.command("init").env("WRIT_STORE", url)).expect(code);
    }
}
