//! Each step of a call by itself. `SKILLS` may name more `.wasm` files that repeat their input, with `:` between them.

use std::path::Path;

use criterion::{Criterion, criterion_group, criterion_main};
use writ::unstable::{SandboxedSkill, steps};

const ECHO: &[u8] = include_bytes!("../guest-skills/dist/echo.wasm");

fn without_a_host(criterion: &mut Criterion) {
    criterion.bench_function("admission", |bencher| bencher.iter(|| assert!(steps::is_admitted(ECHO))));
    for (dialect, method, role) in [("1.0", "SendMessage", "ROLE_USER"), ("0.3", "message/send", "user")] {
        let message = serde_json::json!({ "messageId": "m", "role": role, "parts": [{ "text": "hello" }] });
        let body = serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": { "message": message } })
            .to_string();
        assert!(String::from_utf8_lossy(&steps::answer(body.as_bytes())).contains("hello"));
        criterion
            .bench_function(&format!("codec/{dialect}"), |bencher| bencher.iter(|| steps::answer(body.as_bytes())));
    }
    let prover = steps::Prover::new(true);
    let proof = prover.prove();
    criterion.bench_function("proof/make", |bencher| bencher.iter(|| prover.prove()));
    criterion.bench_function("proof/check", |bencher| bencher.iter(|| assert!(prover.is_proven(&proof))));
}

fn with_a_host(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let mut files = vec![("Rust".to_owned(), ECHO.to_vec(), true), ("Rust, no pool".to_owned(), ECHO.to_vec(), false)];
    for path in std::env::var_os("SKILLS").iter().flat_map(std::env::split_paths) {
        files.push((
            path.file_stem().unwrap_or_default().display().to_string(),
            std::fs::read(path).expect("a skill"),
            true,
        ));
    }
    for (name, file, pooling) in files {
        let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder");
        let skill = SandboxedSkill::new(file, pooling, Path::new(env!("CARGO_BIN_EXE_writ")), home.path());
        let skill = runtime.block_on(skill).expect("it installs");
        criterion.bench_function(&format!("fresh instance/{name}"), |bencher| {
            bencher.iter(|| {
                assert!(
                    runtime.block_on(skill.call("hello")).expect("it runs").is_some_and(|text| text.ends_with("hello"))
                )
            });
        });
        for writes in [1, 64].into_iter().filter(|_| name == "Rust") {
            criterion.bench_function(&format!("commit/{writes}"), |bencher| {
                bencher.iter(|| runtime.block_on(skill.commit(writes)).expect("it commits"))
            });
        }
    }
}

criterion_group!(benches, without_a_host, with_a_host);
criterion_main!(benches);
