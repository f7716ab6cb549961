//! Runs a program in a container, within limits of time and output.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{Api, api::AttachParams};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    time::{Instant, timeout},
};

/// Past this, the program is no longer listened to.
const MAX_BYTES_READ: usize = 1 << 20;
/// For the connection, and for the status of a program that was killed.
pub const OVERHEAD: Duration = Duration::from_secs(3);
const KILLED: i32 = 137;
/// Runs its arguments, and then reads what they left of the input. If a program ends while input is on its way, the
/// connection is reset, and its status and its last output may be lost. The shell's own messages are dropped.
const READ_ALL_INPUT: &str = r#"exec 3>&2 2>/dev/null
command -v timeout >/dev/null || shift 4
(exec "$@" 2>&3 3>&-)
code=$?
cat >/dev/null
exit $code"#;

pub struct Program<'a> {
    pub pod: &'a str,
    pub container: &'a str,
    pub command: &'a [String],
    pub stdin: Option<&'a str>,
    pub limit: Duration,
}

pub struct Finished {
    /// Both streams, in the order of their arrival.
    pub output: String,
    pub end: End,
}

#[derive(Debug, PartialEq)]
pub enum End {
    Exited(i32),
    TimedOut,
    TooMuchOutput,
    /// In the container runtime's words.
    NotRun(String),
}

impl Program<'_> {
    pub async fn run(&self, pods: &Api<Pod>) -> kube::Result<Finished> {
        let began = Instant::now();
        let mut wrapped = self.wrapped().into_iter();
        let mut finished = loop {
            let Some(command) = wrapped.next() else {
                break self.attach(pods, self.command).await?;
            };
            let finished = self.attach(pods, &command).await?;
            if !matches!(&finished.end, End::NotRun(why) if why.contains("not found")) {
                break finished;
            }
        };
        if finished.end == End::Exited(KILLED) && began.elapsed() >= self.limit {
            finished.end = End::TimedOut;
        }
        Ok(finished)
    }

    /// The best first: a container may lack the wrappers. Kubernetes cannot stop a program that it has started, so
    /// `timeout` does.
    fn wrapped(&self) -> Vec<Vec<String>> {
        let timeout = ["timeout", "-s", "KILL", &self.limit.as_secs().to_string()].map(str::to_owned);
        let limited = [&timeout, self.command].concat();
        let shell = ["sh", "-c", READ_ALL_INPUT, "sh"].map(str::to_owned);
        let reading = self.stdin.map(|_| [&shell, &limited[..]].concat());
        reading.into_iter().chain([limited]).collect()
    }

    async fn attach(&self, pods: &Api<Pod>, command: &[String]) -> kube::Result<Finished> {
        let params = AttachParams::default()
            .container(self.container)
            .stdin(self.stdin.is_some());
        let output = Mutex::new(Vec::new());
        let running = async {
            let mut process = pods.exec(self.pod, command, &params).await?;
            let (stdin, status) = (process.stdin(), process.take_status());
            let feeding = async {
                if let Some((mut pipe, text)) = stdin.zip(self.stdin) {
                    // A program need not read its input.
                    let _ = pipe.write_all(text.as_bytes()).await;
                    let _ = pipe.shutdown().await;
                }
                std::future::pending().await
            };
            let (stdout, stderr) = (process.stdout(), process.stderr());
            let reading = async { tokio::try_join!(collect(stdout, &output), collect(stderr, &output)) };
            Ok::<_, kube::Error>(
                match (
                    tokio::select! { read = reading => read, never = feeding => never },
                    status,
                ) {
                    (Err(end), _) => end,
                    (Ok(_), Some(status)) => end_of(status.await),
                    (Ok(_), None) => end_of(None),
                },
            )
        };
        let end = timeout(self.limit + OVERHEAD, running)
            .await
            .unwrap_or(Ok(End::TimedOut))?;
        let output = String::from_utf8_lossy(&output.lock()).into_owned();
        Ok(Finished { output, end })
    }
}

async fn collect(stream: Option<impl AsyncRead + Unpin>, output: &Mutex<Vec<u8>>) -> Result<(), End> {
    let (Some(mut stream), mut chunk) = (stream, vec![0; 8192]) else {
        return Ok(());
    };
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        let mut output = output.lock();
        output.extend_from_slice(&chunk[..length]);
        if output.len() > MAX_BYTES_READ {
            return Err(End::TooMuchOutput);
        }
    }
    Ok(())
}

fn end_of(status: Option<Status>) -> End {
    let Some(status) = status else {
        return End::NotRun("the connection to the container was lost".to_owned());
    };
    if status.status.as_deref() == Some("Success") {
        return End::Exited(0);
    }
    let causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
    let mut codes = causes.filter(|cause| cause.reason.as_deref() == Some("ExitCode"));
    match codes.find_map(|cause| cause.message?.parse().ok()) {
        Some(code) => End::Exited(code),
        None => End::NotRun(status.message.unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use super::*;

    /// Fails if any of the input is refused.
    async fn run_here(script: &str) -> (Option<i32>, String) {
        let (command, input) = (["sh", "-c", script].map(str::to_owned), "x".repeat(1 << 20));
        let program = Program {
            pod: "",
            container: "",
            command: &command,
            stdin: Some(&input),
            limit: Duration::from_secs(60),
        };
        let words = program.wrapped().remove(0);
        let mut child = tokio::process::Command::new(&words[0]);
        let child = child.args(&words[1..]).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut child = child.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let ended = child.wait_with_output().await.unwrap();
        (ended.status.code(), String::from_utf8(ended.stderr).unwrap())
    }

    #[tokio::test]
    async fn input_that_a_program_leaves_is_read_and_its_status_and_errors_stay_its_own() {
        assert_eq!(run_here("head -c 2 >&2; exit 7").await, (Some(7), "xx".to_owned()));
        assert_eq!(run_here("kill -KILL $$").await, (Some(KILLED), String::new()));
    }
}
