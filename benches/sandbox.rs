//! One call to `echo` in a fresh instance: make the store, instantiate, call, check the output, drop.

use std::path::Path;

use criterion::{Criterion, criterion_group, criterion_main};
use writ::unstable::SandboxedSkill;

fn fresh_instance(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let mut group = criterion.benchmark_group("fresh instance");
    for (label, pooling) in [("pooled", true), ("on demand", false)] {
        let home = tempfile::tempdir().expect("a temporary folder");
        let writ = Path::new(env!("CARGO_BIN_EXE_writ"));
        let skill = runtime.block_on(SandboxedSkill::new("echo", pooling, writ, home.path())).expect("echo installs");
        group.bench_function(label, |bencher| {
            bencher.iter(|| {
                let answer = runtime.block_on(skill.call("hello")).expect("echo runs");
                assert_eq!(answer.as_deref(), Some("hello"));
            });
        });
    }
}

criterion_group!(benches, fresh_instance);
criterion_main!(benches);
