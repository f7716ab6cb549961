//! The shop's image, made here because the tests may reach no registry.

use std::{fs, process::Command, sync::LazyLock};

use serde_json::json;

use crate::support::*;

/// Its name. The first use loads it into the nodes, unless they are stand-ins that run nothing.
pub static IMAGE: LazyLock<String> = LazyLock::new(|| {
    if !super::is_on_kind() {
        return "localhost/shop:never-run".to_owned();
    }
    let folder = tempfile::tempdir().unwrap();
    let (program, archive) = (folder.path().join("shop"), folder.path().join("image.tar"));
    let mut compile = Command::new("rustc");
    compile.args([
        "--edition=2024",
        "-Ctarget-feature=+crt-static",
        "-Cstrip=symbols",
        "tests/fixtures/shop.rs",
        "-o",
    ]);
    run(compile.arg(&program), "").ok();

    let layer = pack(&[("shop", &fs::read(program).unwrap())]);
    let digest = ring::digest::digest(&ring::digest::SHA256, &layer);
    let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!("localhost/shop:{}", &digest[..12]);
    let config = json!({"architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }, "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        "config": {"Entrypoint": ["/shop"], "User": "1000"}});
    let manifest = json!([{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [name]}]);
    let (config, manifest) = (config.to_string(), manifest.to_string());
    let files = [
        ("manifest.json", manifest.as_bytes()),
        ("config.json", config.as_bytes()),
        ("layer.tar", &layer),
    ];
    fs::write(&archive, pack(&files)).unwrap();
    run(
        Command::new("kind")
            .args(["load", "image-archive", "--name", &cluster_name()])
            .arg(archive),
        "",
    )
    .ok();
    name
});

fn pack(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, path, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}
