//! Compiles the piece of C++ that gives RocksDB an encrypting environment.

use std::env;
use std::path::PathBuf;

const SHIM: &str = "src/encryption/env.cc";

fn main() {
    println!("cargo::rerun-if-changed={SHIM}");
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    // The headers must be those of the library that is linked.
    let prebuilt = env::var_os("ROCKSDB_LIB_DIR").map(|lib| PathBuf::from(lib).join("../include"));
    let headers = prebuilt.filter(|folder| folder.join("rocksdb").is_dir()).unwrap_or_else(|| {
        let source = env::var_os("DEP_ROCKSDB_CARGO_MANIFEST_DIR");
        PathBuf::from(source.expect("librocksdb-sys says where it is")).join("rocksdb/include")
    });
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        .define("NDEBUG", None)
        // RocksDB may have been built without it, and nothing here needs it.
        .flag("-fno-rtti")
        .extra_warnings(false)
        .include(headers)
        .file(SHIM)
        .compile("threescore_encrypted_env");
}
