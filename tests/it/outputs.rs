//! Files that commands write, and what an interrupted one leaves.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::*;

fn hidden(folder: &Path) -> Vec<String> {
    let names = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with('.')).collect()
}

fn own_files(home: &Home) -> [Vec<u8>; 3] {
    ["home/master.key", "home/writ.toml", "authority.pem"].map(|file| home.read(file))
}

#[test]
fn no_command_writes_onto_a_homes_own_files() {
    let home = Home::with_echo();
    home.ok("key new");
    home.ok("policy export -o policy.toml");
    home.write("prose/SKILL.md", skill_md("prose", "required_tools: []") + "Be brief.");
    home.write("authority.pem", "kept");
    let (file, before) = (home.pack(ECHO, skill_md("echo", "required_tools: []")), own_files(&home));
    for command in [
        "audit export -o",
        "audit checkpoint -o",
        "backup",
        "policy export -o",
        "report -o",
        "build prose -o",
        "pack code.wasm SKILL.md -o",
        &format!("sign {file} -o"),
        &format!("approve {file} --policy policy.toml -o"),
        "key new",
        "new --lang prompt",
        "call nobody hi --receipt",
    ] {
        for target in ["home/master.key", "home/writ.db", "home/writ.db-wal", "home/writ.toml", "home/cache/x"] {
            assert_has(&home.refused(&format!("{command} {target}")), "own files");
        }
    }
    assert_eq!(own_files(&home), before);
    home.ok("audit verify");
    home.ok("backup home/beside.tar");
}

#[test]
fn neither_another_spelling_nor_a_link_leads_onto_them() {
    let (home, other) = (Home::new(), Home::new());
    home.write("authority.pem", "kept");
    home.configure("tls_ca = '../authority.pem'");
    let (work, before) = (home.work(), own_files(&home));
    symlink("home", work.join("folder")).unwrap();
    symlink("folder/master.key", work.join("link")).unwrap();
    symlink("home/serve.lock", work.join("dangling")).unwrap();
    std::fs::hard_link(work.join("home/writ.toml"), work.join("hard")).unwrap();
    // The key lives elsewhere, as on a mounted secret.
    std::fs::rename(work.join("home/master.key"), work.join("real.key")).unwrap();
    symlink("../real.key", work.join("home/master.key")).unwrap();
    let others = other.path().join("master.key").display().to_string();
    for target in [
        "./home/../home//writ.db",
        "folder/writ.db",
        "home/master.key",
        "link",
        "dangling",
        "hard",
        "real.key",
        "authority.pem",
        &others,
    ] {
        assert_has(&home.refused(&format!("audit export -o {target}")), "own files");
    }
    assert_has(
        &Ran::of(home.command("policy export -o writ.toml").current_dir(home.path())).expect(1).stderr,
        "own files",
    );
    assert_eq!(own_files(&home), before);
}

#[test]
fn the_next_command_removes_what_a_killed_backup_left_and_spares_one_that_is_running() {
    let home = Home::with_echo();
    home.write("out/kept", "");
    // The backup stops at its first record for as long as this holds the store.
    let database = home.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let backup = Server::spawn(&mut home.command("backup out/host.tar"));
    wait_until("the backup to begin", || hidden(&home.path()).len() == 1);
    backup.signal(rustix::process::Signal::STOP);
    database.execute_batch("ROLLBACK").unwrap();
    home.ok("status");
    assert_eq!(hidden(&home.work().join("out")).len(), 1);
    drop(backup);
    home.ok("status");
    assert_eq!([hidden(&home.work().join("out")), hidden(&home.path())], [[""; 0]; 2]);
    home.ok("backup out/host.tar");
    assert_eq!([hidden(&home.work().join("out")), hidden(&home.path())], [[""; 0]; 2]);
}

#[test]
fn the_next_command_removes_what_a_killed_restore_left() {
    let home = Home::with_echo();
    home.ok("backup host.tar");
    let whole = home.read("host.tar");
    for (next, code) in [("restore host.tar", 0), ("init", 0), ("status", 1)] {
        let other = Home::unmade();
        other.write("host.tar", &whole);
        other.shell("mkfifo slow.tar");
        let restore = Server::spawn(&mut other.command("restore slow.tar"));
        let mut pipe = std::fs::File::options().write(true).open(other.work().join("slow.tar")).unwrap();
        std::io::Write::write_all(&mut pipe, &whole[..whole.len() / 2]).unwrap();
        wait_until("the restore to begin", || hidden(&other.path()).len() == 1);
        drop(restore);
        other.run(next).expect(code);
        assert_eq!(hidden(&other.path()), [""; 0]);
    }
}
