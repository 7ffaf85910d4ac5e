//! The stack is most of what a waiting task counts for against the host's memory budget, and the default is 1 MiB.

fn main() {
    println!("cargo:rustc-link-arg=-zstack-size={}", 128 << 10);
}
