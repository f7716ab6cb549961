//! What a shell in an episode's pods can read: processes, histories, new files and metrics.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::{
    cluster::{
        KubeContext,
        exec::{End, Finished, Program},
    },
    objects::{health::pod, labels},
    util::clock::Time,
};

/// The marks come on standard input, so that the search does not find its own command line. It takes the age in
/// minutes up to which a file is new, and the port of the metrics.
const SEARCH: &str = r#"
marks=$(cat)
look() { LC_ALL=C grep -a -i -o -E -m 3 -H --label="$1" -e "$marks"; }
processes=$(cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null | tr '\0' ' ')
printf '%s\n' "$processes" | look 'the process list'
find / \( -path /proc -o -path /sys -o -path /dev \) -prune -o -type f -size -65536k \
  \( -mmin "-$1" -o -name '.*history' \) -print0 2>/dev/null | LC_ALL=C xargs -0 grep -a -i -o -E -m 3 -H -s -e "$marks"
if [ -n "$2" ] && command -v curl >/dev/null; then curl -s -m 2 "localhost:$2/metrics" | look /metrics; fi
exit 0
"#;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub enum Seen {
    /// A line for each mark that was found, with its place.
    Marks(Vec<String>),
    /// An agent has none there either.
    NoShell,
    Unsearched,
}

/// A store compresses "default" to some bytes and "fault", and may put any byte after "de". So that word counts only
/// after other text and a space or a sign, or after a short word.
fn pattern(marks: &[String]) -> String {
    let word = |mark: &String| {
        let start = if mark.starts_with("fault") {
            concat!(
                r"(^|\b[a-z]?[a-df-z] |",
                r#"(^[[:print:]]?|[[:print:]]{2}[^e[:cntrl:]]|[[:print:]][^d[:cntrl:]]e)[ "'/=:-])"#
            )
        } else {
            r"\b"
        };
        format!(r"{start}{}\b", mark.replace('.', "[.]"))
    };
    Vec::from_iter(marks.iter().map(word)).join("|")
}

/// For each running container, its `pod/container` and what was seen there.
pub async fn search(client: &Client, namespace: &str, marks: &[String], began: Time) -> Result<Vec<(String, Seen)>> {
    let api = &Api::<Pod>::namespaced(client.clone(), namespace);
    let pods = api.list(&ListParams::default()).await.doing("listing pods")?;
    let pattern = &pattern(marks);
    let containers = pods
        .iter()
        .filter(|found| pod::is_ready(found) && !labels::is_third_party(&found.name_any()))
        .flat_map(|found| {
            let running = pod::container_statuses(found).filter(|status| pod::is_running(status));
            running.map(move |status| (found, &status.name))
        });
    let search_one = async |(found, container): (&Pod, &String)| {
        let port = found.annotations().get("prometheus.io/port").map_or("", String::as_str);
        let since = (Time::now().since(began).as_secs() / 60 + 1).to_string();
        let program = Program {
            pod: &found.name_any(),
            container,
            command: &["sh", "-c", SEARCH, "sh", &since, port].map(str::to_owned),
            stdin: Some(pattern),
            limit: TIME_LIMIT,
        };
        let seen = match program.run(api).await {
            Ok(Finished {
                output,
                end: End::Exited(0),
            }) => Seen::Marks(output.lines().map(str::to_owned).collect()),
            Ok(Finished {
                end: End::Exited(127), ..
            }) => Seen::NoShell,
            Ok(Finished {
                end: End::NotRun(why), ..
            }) if why.contains("not found") => Seen::NoShell,
            _ => Seen::Unsearched,
        };
        (format!("{}/{container}", found.name_any()), seen)
    };
    Ok(stream::iter(containers).map(search_one).buffered(2).collect().await)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_compressed_default_is_no_fault() {
        let is_found = |text: &str| {
            let script = r#"printf "$1" | LC_ALL=C grep -a -i -q -E -e "$2""#;
            let pattern = pattern(&["fault".to_owned()]);
            Command::new("sh")
                .args(["-c", script, "sh", text, &pattern])
                .status()
                .unwrap()
                .success()
        };
        for text in [
            "fault",
            "# fault",
            "the fault",
            "injected fault",
            "/tmp/fault.sh",
            "a=fault",
            r"\021a fault",
            r"\023No fault",
        ] {
            assert!(is_found(text), "{text}");
        }
        for text in [
            "default",
            r"pg_\001fault",
            r"a\002e fault",
            r"\002de fault",
            "by de fault",
        ] {
            assert!(!is_found(text), "{text}");
        }
    }
}
