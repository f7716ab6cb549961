//! `breakfix doctor`: whether this machine can run the cluster, and what to do if not.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::tools::{self, Engine};

/// The three nodes take about 1.2 GiB at rest, and each episode about 0.2 GiB more.
const MIN_MEMORY_GIB: f64 = 3.0;
/// Enough for three nodes. Linux's default of 128 instances is shared with the whole desktop session.
const INOTIFY: [(&str, u64, u64); 2] = [("max_user_instances", 256, 512), ("max_user_watches", 65_536, 524_288)];

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: String,
    pub ok: bool,
    pub detail: String,
}

pub async fn examine() -> Vec<Finding> {
    let mut checks = vec![
        ("kind".to_owned(), version("kind", &["version"], (0, 27)).await),
        (
            "kubectl".to_owned(),
            version("kubectl", &["version", "--client"], (1, 30)).await,
        ),
        (
            "helm".to_owned(),
            version("helm", &["version", "--short"], (3, 12)).await,
        ),
    ];
    match Engine::find().await {
        Ok(engine) => checks.extend([
            ("engine".to_owned(), Ok(engine.0.clone())),
            ("memory".to_owned(), memory(&engine).await),
        ]),
        Err(error) => checks.push(("engine".to_owned(), Err(error))),
    }
    // Elsewhere the engine runs in a virtual machine with limits of its own.
    if cfg!(target_os = "linux") {
        checks.extend(INOTIFY.map(|(name, least, advised)| (format!("inotify {name}"), inotify(name, least, advised))));
    }
    let finding = |(check, outcome): (String, Result<String>)| Finding {
        check,
        ok: outcome.is_ok(),
        detail: outcome.unwrap_or_else(|error| format!("{error:#}")),
    };
    checks.into_iter().map(finding).collect()
}

async fn version(program: &str, args: &[&str], least: (u32, u32)) -> Result<String> {
    let said = tools::output(&mut tools::command(program, args)?).await?;
    let (word, found) = find_version(&said).with_context(|| format!("{program} did not say its version"))?;
    ensure!(
        found >= least,
        "{word} is too old: install {}.{} or later",
        least.0,
        least.1
    );
    Ok(word.to_owned())
}

fn find_version(text: &str) -> Option<(&str, (u32, u32))> {
    text.split_whitespace().find_map(|word| {
        let mut numbers = word
            .trim_start_matches('v')
            .split(|c: char| !c.is_ascii_digit())
            .map(str::parse);
        Some((word, (numbers.next()?.ok()?, numbers.next()?.ok()?)))
    })
}

async fn memory(engine: &Engine) -> Result<String> {
    let field = if engine.0 == "podman" {
        "{{.Host.MemTotal}}"
    } else {
        "{{.MemTotal}}"
    };
    let bytes: f64 = engine
        .run(["info", "--format", field])
        .await?
        .parse()
        .context("reading the engine's memory")?;
    let gib = bytes / f64::from(1 << 30);
    ensure!(
        gib >= MIN_MEMORY_GIB,
        "{gib:.1} GiB is too little: give {} at least {MIN_MEMORY_GIB} GiB",
        engine.0
    );
    Ok(format!("{gib:.1} GiB"))
}

fn inotify(name: &str, least: u64, advised: u64) -> Result<String> {
    let limit: u64 = std::fs::read_to_string(format!("/proc/sys/fs/inotify/{name}"))?
        .trim()
        .parse()?;
    ensure!(
        limit >= least,
        "{limit} is too few: run `sudo sysctl fs.inotify.{name}={advised}`"
    );
    Ok(limit.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_tools_version_line_is_understood() {
        for (line, version) in [
            ("kind v0.31.0 go1.25.5 linux/amd64", (0, 31)),
            ("Client Version: v1.34.3", (1, 34)),
            ("v3.19+g3d8", (3, 19)),
        ] {
            assert_eq!(super::find_version(line).unwrap().1, version);
        }
    }
}
