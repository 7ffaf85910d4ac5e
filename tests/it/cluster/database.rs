//! Making, reaching and moving the database.

use super::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_that_start_at_once_on_an_empty_database_make_one_host() {
    let postgres = Arc::new(Postgres::new());
    let homes = [(); 4].map(|()| Home::on(Some(postgres.clone())));
    assert_has(&homes[0].refused("status"), "holds no host");
    let command = |home: &Home, line| {
        let mut command = home.command(line);
        command.env("WRIT_MASTER_KEY", "7".repeat(64));
        command
    };
    let mut servers =
        homes.each_ref().map(|home| Server::spawn(&mut command(home, "serve --json --listen 127.0.0.1:0")));
    servers.iter_mut().for_each(|server| drop(server.read_until(|_| true)));
    assert_eq!((homes[0].count("agents"), homes[0].count("format")), (1, 7));
    Ran::of(&mut command(&homes[1], "audit verify")).expect(0);

    assert_has(&homes[0].refused("init"), "master key");
    assert!(!homes[0].path().join("master.key").exists());
    postgres.sql("INSERT INTO format VALUES (999)");
    assert_has(&Ran::of(&mut command(&homes[1], "status")).expect(1).all(), "upgrade writ");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_verified_and_no_message_shows_the_password() {
    let Cluster { home, postgres, .. } = Cluster::new("");
    let status = |options: &str| {
        let url = postgres.url().replace("writ@", "writ:PASSWORD1@") + options;
        let ran = Ran::of(home.command("status").env("WRIT_STORE", url));
        assert_lacks(&ran.all(), "PASSWORD1");
        ran
    };
    assert_has(&status("?sslmode=require").expect(1).all(), "does not support TLS");
    assert_has(&status("?nonsense").expect(1).all(), "WRIT_STORE");

    let issued = rcgen::generate_simple_self_signed([postgres.address.ip().to_string()]).unwrap();
    postgres.write("server.crt", &issued.cert.pem());
    postgres.write("server.key", &issued.signing_key.serialize_pem());
    postgres.sql("ALTER SYSTEM SET ssl = on");
    postgres.stop();
    postgres.start();
    assert_has(&status("?sslmode=require").expect(1).all(), "certificate");
    home.write("home/ca.pem", issued.cert.pem());
    status("?sslmode=verify-full&sslrootcert=ca.pem").expect(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_moves_whole_from_sqlite_to_postgresql_and_back() {
    let (mut home, receiver) = (Home::with_probe(), Receiver::new());
    let (server, alice) = home.serve_alice();
    home.ok("peer set alice --allow-private");
    let (done, paused) = (keyed(&alice, "key", "set kept yes"), alice.send("ask x"));
    let hook = serde_json::json!({ "taskId": paused.id(), "url": receiver.url("/") });
    alice.rpc("CreateTaskPushNotificationConfig", hook).result();
    let running = alice.detach("sleep 600000");
    drop(server);
    let policy = home.ok("policy export").stdout;
    home.ok("backup host.tar");
    home.ok("audit checkpoint -o saved");

    home.postgres = Some(Arc::new(Postgres::new()));
    assert_has(&home.refused("serve --listen 127.0.0.1:0"), "writ restore");
    home.ok("restore host.tar");
    assert_has(&home.refused("restore host.tar"), "already has a store");
    let mut server = home.serve();
    let alice = server.client("main", &alice.token);
    assert_eq!((keyed(&alice, "key", "set kept yes").text, alice.send("get kept").answer()), (done.text, "yes"));
    assert_eq!(alice.get_task(&running).failure(), "HOST_RESTARTED");
    assert_eq!(alice.resume(paused.id(), "say resumed").answer(), "resumed");
    assert_eq!(gist(&receiver.accept().body), "WORKING");
    drop(receiver);
    server.stop();
    home.ok("audit verify --checkpoint saved");

    home.configure(&format!("store = '{}'", home.postgres.as_ref().unwrap().url()));
    home.ok("backup host.tar");
    let back = Home::on(None);
    back.ok(&format!("restore {}", back.write("host.tar", home.read("host.tar"))));
    assert_eq!((back.ok("policy export").stdout, back.count("tasks")), (policy, home.count("tasks")));
    assert_lacks(&back.text("home/writ.toml"), "postgres");
    let server = back.serve();
    assert_eq!(server.client("main", &alice.token).send("get kept").answer(), "yes");
    back.ok("audit verify");
}
