//! Which program a container runs. Another tag or other flags leave it the same program.

use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::objects::{health::pod, image};

/// A command, and subcommands such as `manage.py runserver`.
const MAX_WORDS: usize = 3;

/// One for each container that runs as long as the pod.
pub fn of(spec: &PodSpec) -> Vec<String> {
    pod::long_running(spec).map(program).collect()
}

fn program(container: &Container) -> String {
    let line = container
        .command
        .iter()
        .chain(&container.args)
        .flatten()
        .map(String::as_str);
    // A shell's program is the start of its script.
    let line = line.filter(|word| *word != "-c").flat_map(str::split_whitespace);
    let is_a_setting =
        |word: &&str| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains(['=', ':', '$']);
    let image = image::parse(container.image.as_deref().unwrap_or_default()).repository;
    let mut words = line.take_while(|word| !is_a_setting(word)).peekable();
    // An image's entrypoint cannot be read here. A command of the image's own name is taken to spell it out.
    words.next_if(|word| word.rsplit('/').next() == image.rsplit('/').next());
    Vec::from_iter([image].into_iter().chain(words.take(MAX_WORDS))).join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_tag_or_a_flag_changes_no_program_and_a_subcommand_does() {
        for (image, command, expected) in [
            (
                "localhost:5000/shop:1.2",
                json!(["serve", "api", "--port", "80"]),
                "localhost:5000/shop serve api",
            ),
            (
                "localhost:5000/shop@sha256:00",
                json!(["serve", "stub"]),
                "localhost:5000/shop serve stub",
            ),
            (
                "busybox",
                json!(["sh", "-c", "httpd -p 8080; sleep 1"]),
                "busybox sh httpd",
            ),
            ("nginx:1", json!(null), "nginx"),
            ("nginx:1", json!(["/usr/sbin/nginx", "-g", "daemon off;"]), "nginx"),
            ("app", json!(["listen", "8080"]), "app listen"),
        ] {
            assert_eq!(
                program(&object(json!({"name": "a", "image": image, "command": command}))),
                expected
            );
        }
    }
}
