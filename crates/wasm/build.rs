//! Doubles the module's stack, since compiling a JSON schema takes up to 5 KB of it for each level.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture == "wasm32") {
        println!("cargo::rustc-link-arg=-zstack-size={}", 2 << 20);
    }
}
