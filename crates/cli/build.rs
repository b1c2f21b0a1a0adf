//! Links the `dist` binary with the functions that every gateway runs side by side. Linux maps a
//! program 64 KiB at a time, so scattered among the others they would bring most of it into memory.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let var = |name| env::var(name).unwrap_or_default();
    let is_dist = var("OPT_LEVEL") == "s" && var("CARGO_CFG_TARGET_OS") == "linux";
    // GNU ld and LLD, which are the defaults, read the script. Gold and mold would refuse it.
    let has_own_linker =
        !var("RUSTC_LINKER").is_empty() || var("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if is_dist && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/hot-code.ld", var("CARGO_MANIFEST_DIR"));
    }
}
