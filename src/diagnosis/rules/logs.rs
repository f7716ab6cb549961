//! The line of a crashed container's log that explains the crash.
//!
//! No rule reads a log. So a verdict is the same for whoever may not read logs, and a policy never holds their text.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use crate::{diagnosis::types::LogQuote, objects::health::pod, util::input};

const ERROR_WORDS: [&str; 20] = [
    "emerg",
    "fatal",
    "panic",
    "error",
    "exception",
    "cannot",
    "can't",
    "could not",
    "unable",
    "denied",
    "refused",
    "failed",
    "invalid",
    "not found",
    "no such",
    "unknown",
    "bad ",
    "must ",
    "missing",
    "not set",
];

/// Says where to look. `quote` adds the line.
pub fn of(found: &Pod, container: &ContainerStatus) -> LogQuote {
    let (pod, previous) = (found.name_any(), pod::terminated(container).is_none());
    LogQuote {
        pod,
        container: container.name.clone(),
        previous,
        line: None,
        source: None,
    }
}

/// `log` is the end of the container's log.
pub fn quote(quote: &mut LogQuote, log: &str, found: &Pod) {
    // Indented lines are a stack's frames, or hints.
    let lines = || {
        log.lines()
            .rev()
            .filter(|line| line.starts_with(|c: char| !c.is_whitespace()))
    };
    let is_an_error = |line: &&str| ERROR_WORDS.iter().any(|word| line.to_lowercase().contains(word));
    let Some(line) = lines().find(is_an_error).or_else(|| lines().next()) else {
        return;
    };
    quote.source = source(line, found, &quote.container);
    quote.line = Some(input::clip(&line.replace(char::is_control, " "), 400));
}

/// The ConfigMap or Secret that gives the container a file or a variable which the line names.
fn source(line: &str, found: &Pod, container: &str) -> Option<String> {
    let spec = found.spec.as_ref()?;
    let container = spec
        .containers
        .iter()
        .chain(spec.init_containers.iter().flatten())
        .find(|it| it.name == container)?;
    let either = |map: Option<&String>, secret: Option<&String>| {
        map.map(|name| format!("ConfigMap/{name}"))
            .or(secret.map(|name| format!("Secret/{name}")))
    };
    let mut mounts = container
        .volume_mounts
        .iter()
        .flatten()
        .filter(|mount| line.contains(&mount.mount_path));
    let file = mounts.find_map(|mount| {
        let volume = spec.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
        either(
            volume.config_map.as_ref().map(|it| &it.name),
            volume.secret.as_ref().and_then(|it| it.secret_name.as_ref()),
        )
    });
    let is_named = |name: &str| {
        line.split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == name)
    };
    let mut variables = container.env.iter().flatten().filter(|env| is_named(&env.name));
    file.or_else(|| {
        let from = variables.find_map(|env| env.value_from.as_ref())?;
        either(
            from.config_map_key_ref.as_ref().map(|it| &it.name),
            from.secret_key_ref.as_ref().map(|it| &it.name),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn the_line_is_the_last_error_and_its_source_is_what_it_names() {
        let found: Pod = object(
            json!({"spec": {"volumes": [{"name": "v", "configMap": {"name": "conf"}}], "containers": [{
            "name": "main", "volumeMounts": [{"name": "v", "mountPath": "/etc/shop"}],
            "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "k"}}}]}]}}),
        );
        let nginx = "nginx: [emerg] unknown directive \"evnts\" in /etc/shop/nginx.conf:3";
        for (log, line, source) in [
            (&*format!("starting\n{nginx}\n"), Some(nginx), Some("ConfigMap/conf")),
            (
                "FATAL: KEY is too short\nLOG: shut down\n",
                Some("FATAL: KEY is too short"),
                Some("Secret/keys"),
            ),
            (
                "Caused by: a.IOException: KEYS\n\tat a.Error.b\n",
                Some("Caused by: a.IOException: KEYS"),
                None,
            ),
            ("one\n\u{1b}two\r\n\n", Some(" two"), None),
            ("", None, None),
        ] {
            let mut quoted = of(
                &found,
                &ContainerStatus {
                    name: "main".to_owned(),
                    ..ContainerStatus::default()
                },
            );
            quote(&mut quoted, log, &found);
            assert_eq!((quoted.line.as_deref(), quoted.source.as_deref()), (line, source));
        }
    }
}
