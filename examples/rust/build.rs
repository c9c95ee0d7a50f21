//! Links the installed rtree that pkg-config finds.

use std::process::Command;

fn main() {
    let found = Command::new("pkg-config")
        .args(["--variable=libdir", "rtree"])
        .output()
        .expect("pkg-config is not installed");
    assert!(found.status.success(), "add the folder of rtree.pc to PKG_CONFIG_PATH");
    let folder = String::from_utf8(found.stdout).expect("the folder is not UTF-8");
    println!("cargo:rustc-link-search=native={}", folder.trim());
    println!("cargo:rustc-link-arg=-Wl,-rpath,{}", folder.trim());
    println!("cargo:rustc-link-lib=rtree");
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
}
